alg_name: ICE-FT
model_name: openai-community/gpt2-xl
layers: [13, 14, 15, 16, 17]
