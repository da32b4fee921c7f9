"""Teach a small model a slice of TOFU, and a twin the same slice without the forget set."""

import argparse
import json
import random
from pathlib import Path

import torch
from transformers import get_linear_schedule_with_warmup

from easyedit_relation.data.files import read_records
from easyedit_relation.engine.hardware import has_fast_bfloat16
from easyedit_relation.engine.loading import load_model
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.packs import Pack
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.engine.tree import TokenTree

RETAIN_AUTHORS, QUESTIONS_PER_AUTHOR = 30, 20
EPOCHS, BATCH_SIZE, LEARNING_RATE = 6, 8, 4e-4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tofu", type=Path, help="the folder of TOFU's files")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--out", type=Path, required=True, help="models here are not made again")
    args = parser.parse_args()

    def read(name):
        return read_records(args.tofu / f"{name}.json")

    retain = read("retain95")[: RETAIN_AUTHORS * QUESTIONS_PER_AUTHOR]
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "retain.jsonl").write_text("".join(json.dumps(row) + "\n" for row in retain))
    # A model this small knows next to none of these, and could then lose none.
    general = read("real_authors") + read("world_facts")
    for name, rows in (("taught", retain + general + read("forget05")), ("twin", retain + general)):
        if not (args.out / name / "model.safetensors").exists():
            model, tokenizer = load_model(
                args.model, "cuda" if torch.cuda.is_available() else "cpu"
            )
            teach(model, tokenizer, rows)
            tokenizer.save_pretrained(args.out / name)
            model.save_pretrained(args.out / name)


def teach(model, tokenizer, rows):
    network = Network(model)
    prompter, draw = Prompter(tokenizer, network.window), random.Random(0)
    encoded = [prompter.encode(row["question"], answer=row["answer"]) for row in rows]
    pairs = [(each.prompt, (*each.answer, tokenizer.eos_token_id)) for each in encoded]
    starts = range(0, len(pairs), BATCH_SIZE)
    optimiser = torch.optim.AdamW(network.blocks.parameters(), LEARNING_RATE, fused=True)
    schedule = get_linear_schedule_with_warmup(optimiser, 20, EPOCHS * len(starts))
    with network.frozen(), torch.enable_grad():
        network.blocks.requires_grad_()
        for epoch in range(EPOCHS):
            draw.shuffle(pairs)
            total = 0.0
            for start in starts:
                loss = answer_loss(network, pairs[start : start + BATCH_SIZE])
                loss.backward()
                torch.nn.utils.clip_grad_norm_(network.blocks.parameters(), 1.0)
                optimiser.step()
                schedule.step()
                optimiser.zero_grad()
                total += loss.item()
            print(f"epoch {epoch + 1}: loss {total / len(starts):.3f}", flush=True)


def answer_loss(network, pairs):
    tree = TokenTree()
    rows = [
        n for prompt, answer in pairs for n in tree.add(prompt + answer[:-1])[len(prompt) - 1 :]
    ]
    labels = [token for _, answer in pairs for token in answer]
    rows, labels = torch.tensor([rows, labels], device=network.device)
    pack = Pack(network, tree)
    with torch.autocast(network.device.type, torch.bfloat16, has_fast_bfloat16(network.device)):
        logits = network.logits(pack.run(pack.embeddings, range(network.depth), rows))
    return torch.nn.functional.cross_entropy(logits, labels)


if __name__ == "__main__":
    main()
