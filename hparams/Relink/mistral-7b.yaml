alg_name: Relink
model_name: mistralai/Mistral-7B-Instruct-v0.3
layers: [9, 10, 11, 12, 13]
link_distance: 3
beacon_size: 1.3
