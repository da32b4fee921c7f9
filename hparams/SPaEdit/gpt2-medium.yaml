alg_name: SPaEdit
model_name: openai-community/gpt2-medium
layers: [6, 7, 8]
v_prefixes_per_step: 1
