alg_name: PRUNE
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [7, 8, 9, 10, 11]
v_prefixes_per_step: 1
mom2_update_weight: 1000
