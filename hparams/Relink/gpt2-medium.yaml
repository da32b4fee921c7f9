alg_name: Relink
model_name: openai-community/gpt2-medium
layers: [4, 5, 6, 7]
