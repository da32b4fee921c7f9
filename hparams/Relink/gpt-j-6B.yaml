alg_name: Relink
model_name: EleutherAI/gpt-j-6b
layers: [10, 13, 15, 17, 19, 21, 23]
