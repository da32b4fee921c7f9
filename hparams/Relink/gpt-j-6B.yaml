alg_name: Relink
model_name: EleutherAI/gpt-j-6b
