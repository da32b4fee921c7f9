alg_name: Relink
model_name: mistralai/Mistral-7B-Instruct-v0.3
