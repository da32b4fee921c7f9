alg_name: FT-M
model_name: openai-community/gpt2-xl
layers: [13, 14, 15, 16, 17]
