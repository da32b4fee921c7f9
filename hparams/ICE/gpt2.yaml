alg_name: ICE-FT
model_name: openai-community/gpt2
layers: [5, 6, 7]
