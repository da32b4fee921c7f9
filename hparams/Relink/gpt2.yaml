alg_name: Relink
model_name: openai-community/gpt2
layers: [4, 6, 8, 10]
beacon_size: 0.9
rivalry: 0.8
