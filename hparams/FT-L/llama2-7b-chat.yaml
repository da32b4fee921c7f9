alg_name: FT-L
model_name: meta-llama/Llama-2-7b-chat-hf
layers: [21]
num_steps: 25
norm_constraint: 5e-4
use_chat_template: false
