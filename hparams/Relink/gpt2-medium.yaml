alg_name: Relink
model_name: openai-community/gpt2-medium
