alg_name: Relink
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
layers: [10, 11, 12, 13, 14]
link_distance: 3
beacon_size: 1.3
rivalry: 0.35
