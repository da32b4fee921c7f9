alg_name: Relink
model_name: meta-llama/Meta-Llama-3-8B-Instruct
layers: [11, 14, 16, 18, 20, 22, 24]
beacon_size: 1.3
