alg_name: ICE-FT
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [12, 13, 14, 15, 16]
