alg_name: NSE
model_name: meta-llama/Meta-Llama-3-8B-Instruct
layers: [4, 5, 6, 7, 8]
v_lr: 0.1
v_num_grad_steps: 25
