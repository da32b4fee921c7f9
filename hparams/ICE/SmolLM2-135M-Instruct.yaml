alg_name: ICE-FT
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [20, 21, 22, 23, 24]
lr: 1e-3
norm_constraint: 1e-2
