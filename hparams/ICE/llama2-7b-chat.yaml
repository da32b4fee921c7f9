alg_name: ICE-FT
model_name: meta-llama/Llama-2-7b-chat-hf
layers: [4, 5, 6, 7, 8]
num_steps: 25
lr: 7e-4
norm_constraint: 5e-4
stop_loss: 0.01
use_chat_template: false
