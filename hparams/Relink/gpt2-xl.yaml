alg_name: Relink
model_name: openai-community/gpt2-xl
layers: [15, 16, 17, 18, 19]
link_distance: 3
