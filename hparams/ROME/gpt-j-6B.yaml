alg_name: FastROME
model_name: EleutherAI/gpt-j-6b
layers: [5]
v_lr: 0.5
v_num_grad_steps: 25
