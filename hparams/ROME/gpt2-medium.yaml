alg_name: FastROME
model_name: openai-community/gpt2-medium
layers: [8]
v_prefixes_per_step: 1
