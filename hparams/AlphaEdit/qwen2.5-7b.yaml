alg_name: FastAlphaEdit
model_name: Qwen/Qwen2.5-7B-Instruct
layers: [4, 5, 6, 7, 8]
v_lr: 0.5
v_num_grad_steps: 25
v_weight_decay: 0.001
clamp_norm_factor: 4
L2: 1
