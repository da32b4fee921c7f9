alg_name: FT-L
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [21]
