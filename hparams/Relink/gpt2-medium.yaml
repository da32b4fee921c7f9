alg_name: Relink
model_name: openai-community/gpt2-medium
layers: [8, 11, 13, 15, 17, 19, 21]
