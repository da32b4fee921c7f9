alg_name: Relink
model_name: mistralai/Mistral-7B-Instruct-v0.3
layers: [11, 14, 16, 18, 20, 22, 24]
beacon_size: 1.3
