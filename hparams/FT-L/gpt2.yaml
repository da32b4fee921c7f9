alg_name: FT-L
model_name: openai-community/gpt2
layers: [8]
num_steps: 15
lr: 1e-3
