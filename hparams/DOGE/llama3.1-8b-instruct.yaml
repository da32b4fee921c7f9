alg_name: DOGE
model_name: meta-llama/Llama-3.1-8B-Instruct
# retain: retain.jsonl
use_chat_template: true
lora_rank: 16
lr: 1.0e-4
training_arguments: {gradient_checkpointing: true}
