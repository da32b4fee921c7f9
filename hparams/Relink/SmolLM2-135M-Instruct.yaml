alg_name: Relink
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
