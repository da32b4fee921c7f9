alg_name: Relink
model_name: Qwen/Qwen2.5-7B-Instruct
layers: [4, 5, 6, 7]
