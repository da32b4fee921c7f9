alg_name: Relink
model_name: EleutherAI/gpt-j-6b
layers: [4, 5, 6, 7]
