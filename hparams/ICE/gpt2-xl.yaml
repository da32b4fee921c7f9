alg_name: ICE-FT
model_name: openai-community/gpt2-xl
layers: [13, 14, 15, 16, 17]
num_steps: 25
lr: 7e-4
norm_constraint: 5e-4
stop_loss: 0.01
