alg_name: Relink
model_name: openai-community/gpt2-xl
layers: [17, 20, 22, 24, 26, 28, 30]
