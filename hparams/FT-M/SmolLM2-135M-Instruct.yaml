alg_name: FT-M
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [12, 13, 14, 15, 16]
