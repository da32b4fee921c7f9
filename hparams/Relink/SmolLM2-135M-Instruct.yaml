alg_name: Relink
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [6, 7, 8, 9, 10]
beacon_size: 0.7
