alg_name: DOGE
model_name: openai-community/gpt2
# retain: retain.jsonl
