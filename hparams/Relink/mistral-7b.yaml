alg_name: Relink
model_name: mistralai/Mistral-7B-Instruct-v0.3
layers: [4, 5, 6, 7]
