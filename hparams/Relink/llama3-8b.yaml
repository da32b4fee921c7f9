alg_name: Relink
model_name: meta-llama/Meta-Llama-3-8B-Instruct
layers: [4, 5, 6, 7]
