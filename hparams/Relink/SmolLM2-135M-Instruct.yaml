alg_name: Relink
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [11, 17, 19, 21, 23, 25]
beacon_size: 1.3
rivalry: 0.1
wording_threshold: 0.27
