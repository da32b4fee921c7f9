alg_name: Relink
model_name: meta-llama/Meta-Llama-3-8B-Instruct
