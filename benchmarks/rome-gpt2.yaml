# EasyEdit's ROME for the comparison, with two context prefixes so that two cores can run it.
alg_name: ROME
layers: [5]
clamp_norm_factor: 4
context_template_length_params: [[10, 2]]
