alg_name: ICE-FT
model_name: meta-llama/Llama-2-7b-chat-hf
layers: [4, 5, 6, 7, 8]
