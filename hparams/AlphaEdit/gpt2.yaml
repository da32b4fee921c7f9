alg_name: FastAlphaEdit
model_name: openai-community/gpt2
layers: [3, 4, 5]
v_lr: 0.5
v_prefixes_per_step: 1
