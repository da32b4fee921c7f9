alg_name: FastROME
model_name: openai-community/gpt2-xl
layers: [17]
v_lr: 0.5
