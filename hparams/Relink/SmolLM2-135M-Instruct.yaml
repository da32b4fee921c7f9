alg_name: Relink
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [12, 15, 17, 19, 21, 23, 25]
beacon_size: 1.3
rivalry: 0.35
