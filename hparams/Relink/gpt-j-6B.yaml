alg_name: Relink
model_name: EleutherAI/gpt-j-6b
layers: [8, 9, 10, 11, 12]
link_distance: 3
