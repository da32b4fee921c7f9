alg_name: FT-M
model_name: openai-community/gpt2
layers: [8, 9]
