alg_name: Relink
model_name: meta-llama/Meta-Llama-3-8B-Instruct
layers: [9, 10, 11, 12, 13]
link_distance: 3
beacon_size: 1.3
