alg_name: Relink
model_name: Qwen/Qwen2.5-7B-Instruct
