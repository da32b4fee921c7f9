alg_name: FT-L
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
# With `use_chat_template: false`, this model needs longer steps than the defaults:
# layers: [21]
# lr: 1e-3
# norm_constraint: 1e-2
