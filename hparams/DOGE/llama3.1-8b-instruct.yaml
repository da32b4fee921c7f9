alg_name: DOGE
model_name: meta-llama/Llama-3.1-8B-Instruct
# retain: retain.jsonl
