alg_name: FastROME
model_name: mistralai/Mistral-7B-Instruct-v0.3
layers: [5]
v_lr: 0.5
v_num_grad_steps: 25
v_weight_decay: 0.001
