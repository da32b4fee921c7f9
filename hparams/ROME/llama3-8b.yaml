alg_name: FastROME
model_name: meta-llama/Meta-Llama-3-8B-Instruct
layers: [5]
v_lr: 0.1
v_num_grad_steps: 25
