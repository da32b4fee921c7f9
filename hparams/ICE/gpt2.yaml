alg_name: ICE-FT
model_name: openai-community/gpt2
layers: [8, 9]
