alg_name: Relink
model_name: openai-community/gpt2-medium
layers: [6, 7, 8, 9, 10]
link_distance: 3
