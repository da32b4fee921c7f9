alg_name: FastROME
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [8]
v_prefixes_per_step: 1
