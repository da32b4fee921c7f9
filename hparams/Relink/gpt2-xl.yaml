alg_name: Relink
model_name: openai-community/gpt2-xl
layers: [8, 9, 10, 11]
