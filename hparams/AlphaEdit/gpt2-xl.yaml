alg_name: FastAlphaEdit
model_name: openai-community/gpt2-xl
layers: [13, 14, 15, 16, 17]
v_lr: 0.5
