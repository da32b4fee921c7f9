# The paper's recipe for TOFU. It gives the learning rate as both 2e-5 and 2e-6.
alg_name: DOGE
model_name: meta-llama/Llama-3.1-8B-Instruct
use_chat_template: true
forget_loss: ascent
p_f: 1
intervention_layers: all
direction_samples: null
retain_weight: 0.5
lr: 2.0e-6
train_embeddings: true
train_batch_size: 32
num_epochs: 5
stop_when_forgotten: false
min_retention: 0
training_arguments: {gradient_accumulation_steps: 2, gradient_checkpointing: true}
