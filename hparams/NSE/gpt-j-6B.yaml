alg_name: NSE
model_name: EleutherAI/gpt-j-6b
layers: [3, 4, 5, 6, 7, 8]
v_lr: 0.5
v_num_grad_steps: 25
