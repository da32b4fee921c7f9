"""Save a model of a full-size shape with random weights, for timing on a GPU with speed.py."""

import argparse
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SHAPES = {
    "gpt2-xl": {"model_type": "gpt2", "n_embd": 1600, "n_layer": 48, "n_head": 25},
    "llama3-8b": {
        "model_type": "llama",
        "hidden_size": 4096,
        "intermediate_size": 14_336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128_256,
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--out", type=Path, required=True, help="the model goes in OUT/SHAPE")
    args = parser.parse_args()

    dtype = torch.bfloat16 if args.shape == "llama3-8b" else torch.float32
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(**SHAPES[args.shape]), dtype=dtype
        )
    # The folder's name picks the shipped YAML. Any tokenizer will do for timing.
    model.save_pretrained(args.out / args.shape)
    AutoTokenizer.from_pretrained("openai-community/gpt2").save_pretrained(args.out / args.shape)


if __name__ == "__main__":
    main()
