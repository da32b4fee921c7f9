alg_name: FT-L
model_name: openai-community/gpt2-xl
layers: [0]
num_steps: 25
norm_constraint: 5e-4
