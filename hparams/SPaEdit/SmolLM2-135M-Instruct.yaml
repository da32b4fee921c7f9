alg_name: SPaEdit
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [7, 8, 9, 10, 11]
v_prefixes_per_step: 1
