alg_name: DOGE
model_name: HuggingFaceTB/SmolLM2-135M-Instruct
# retain: retain.jsonl
