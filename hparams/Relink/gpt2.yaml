alg_name: Relink
model_name: openai-community/gpt2
layers: [2, 3, 4, 5, 6]
beacon_size: 0.9
rivalry: 0.8
