alg_name: PRUNE
model_name: mistralai/Mistral-7B-Instruct-v0.3
layers: [4, 5, 6, 7, 8]
v_lr: 0.5
v_num_grad_steps: 25
v_weight_decay: 0.001
clamp_norm_factor: 4
