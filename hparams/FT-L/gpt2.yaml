alg_name: FT-L
model_name: openai-community/gpt2
layers: [8]
