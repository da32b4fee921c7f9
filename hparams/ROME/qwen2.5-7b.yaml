alg_name: FastROME
model_name: Qwen/Qwen2.5-7B-Instruct
layers: [5]
v_lr: 0.5
v_num_grad_steps: 25
v_weight_decay: 0.001
