alg_name: Relink
model_name: Qwen/Qwen2.5-7B-Instruct
layers: [10, 13, 15, 17, 19, 21, 23]
beacon_size: 1.3
