alg_name: Relink
model_name: openai-community/gpt2
layers: [1, 2, 3, 4]
beacon_size: 0.4
