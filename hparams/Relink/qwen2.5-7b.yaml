alg_name: Relink
model_name: Qwen/Qwen2.5-7B-Instruct
layers: [8, 9, 10, 11, 12]
link_distance: 3
beacon_size: 1.3
