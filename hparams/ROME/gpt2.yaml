alg_name: FastROME
model_name: openai-community/gpt2
layers: [4]
v_lr: 0.5
v_prefixes_per_step: 1
