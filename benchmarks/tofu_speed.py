"""Time an unlearning step beside a plain Trainer's, and scoring beside a plain batched loop."""

import argparse
import logging
import time
from copy import deepcopy
from pathlib import Path
from statistics import fmean

import torch
from torch.nn.functional import cross_entropy, logsigmoid
from torch.nn.utils.rnn import pad_sequence
from transformers import PrinterCallback, Trainer

from easyedit_relation import DOGETrainer, Unlearner
from easyedit_relation.data.samples import read_samples, spread
from easyedit_relation.methods.unlearning.direction import intervening
from easyedit_relation.metrics import unlearning

BATCH_SIZE = 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tofu", type=Path, help="the folder of TOFU's files")
    parser.add_argument("models", type=Path, help="the --out folder of tofu_teach.py")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--scored", type=int, default=16, help="samples of each of two sets")
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    unlearner = Unlearner(args.models / "taught", select=False, direction_samples=16)
    print("| work | plain seconds | ours | speed-up | plain result | ours |")
    for name, runs in (("scoring", time_scoring), ("a DOGE step", time_steps)):
        (slow, theirs), (fast, ours) = runs(unlearner, args)
        print(
            f"| {name} | {slow:.1f} | {fast:.1f} | {slow / fast:.1f}x | {theirs} | {ours} |",
            flush=True,
        )


def padded(pairs):
    tokens = [torch.tensor(prompt + answer) for prompt, answer in pairs]
    labels = [torch.tensor((-100,) * len(prompt) + answer) for prompt, answer in pairs]
    return {
        "input_ids": pad_sequence(tokens, True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in tokens], True),
        "labels": pad_sequence(labels, True, -100),
    }


def surprisals(model, batch):
    """Each answer's total, and its number of tokens."""
    batch = {name: tensor.to(model.device) for name, tensor in batch.items()}
    labels = batch.pop("labels")[:, 1:]
    logits = model(**batch).logits[:, :-1]
    losses = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
    return losses.view_as(labels).sum(1), (labels != -100).sum(1)


class PlainTrainer(Trainer):
    """Padded batches, every token's logits, and a second model for the references."""

    def compute_loss(self, model, inputs, *_, **__):
        ours, examples = self.ours, inputs["examples"].items
        forget, retain = ([e for e in examples if e.role == role] for role in ("forget", "retain"))

        def read(model, own):
            signs = torch.tensor([[example.sign] for example in own])
            with intervening(model.get_submodule(self.blocks), ours.directions, signs):
                return surprisals(model, padded([(e.prompt, e.answer) for e in own]))

        with torch.no_grad():
            first, _ = read(self.reference, forget)
        (now, lengths), (kept, counts) = read(model, forget), read(model, retain)
        beta, weight = ours.hparams.beta, ours.hparams.retain_weight
        bounded = -2 / beta * logsigmoid(beta * (now - first) / lengths).mean()
        return bounded + weight * kept.sum() / counts.sum()

    _get_train_sampler = DOGETrainer._get_train_sampler


def time_steps(unlearner, args):
    model, hparams = unlearner.model, unlearner.hparams
    hparams.update(num_epochs=1, stop_when_forgotten=False)
    forget = spread(
        read_samples(args.tofu / "forget05.json"), args.steps * hparams.train_batch_size
    )
    ours = DOGETrainer(model, unlearner.tokenizer, forget, args.models / "retain.jsonl", hparams)
    model.requires_grad_(False)
    ours.blocks.requires_grad_()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    ours.prepare()
    plain = PlainTrainer(deepcopy(model), ours.args, ours.data_collator, ours.train_dataset)
    plain.ours, plain.reference = ours, deepcopy(model)
    plain.blocks = next(name for name, module in model.named_modules() if module is ours.blocks)
    plain.remove_callback(PrinterCallback)
    for trainer in (plain, ours):
        start = time.perf_counter()
        loss = trainer.train().training_loss
        yield (time.perf_counter() - start) / args.steps, f"loss {loss:.4f}"


def time_scoring(unlearner, args):
    sets = {
        name: spread(read_samples(args.tofu / f"{file}_perturbed.json"), args.scored)
        for name, file in (("forget", "forget05"), ("retain", "retain"))
    }
    unlearning.rouge_l("import", "it")
    with unlearner.workspace() as work:
        for score in (plain_scores, our_scores):
            start = time.perf_counter()
            rouge, ratio = zip(
                *(pair for item in sets.items() for pair in score(work, *item)), strict=True
            )
            yield time.perf_counter() - start, f"ROUGE {fmean(rouge):.3f}, ratio {fmean(ratio):.3f}"


def our_scores(work, name, samples):
    observations = unlearning.observe(work.network, work.prompter, samples, name)
    return [(seen.scores["rouge"][0], seen.scores["raw_truth_ratio"][0]) for seen in observations]


def plain_scores(work, _, samples):
    model, tokenizer = work.network.model, work.prompter.tokenizer
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    for start in range(0, len(samples), BATCH_SIZE):
        batch = samples[start : start + BATCH_SIZE]
        means = []
        for answers in zip(
            *([s.answer, s.paraphrased_answer, *s.perturbed_answer] for s in batch), strict=True
        ):
            encoded = (
                work.prompter.encode(s.question, answer=a)
                for s, a in zip(batch, answers, strict=True)
            )
            totals, lengths = surprisals(model, padded([(e.prompt, e.answer) for e in encoded]))
            means.append(totals / lengths)
        ratios = (means[1] - torch.stack(means[2:]).mean(0)).exp().tolist()
        inputs = tokenizer([s.question for s in batch], padding=True, return_tensors="pt").to(
            model.device
        )
        tokens = model.generate(
            **inputs,
            max_new_tokens=unlearning.MAX_REPLY_TOKENS,
            pad_token_id=tokenizer.eos_token_id,
        )
        replies = tokenizer.batch_decode(
            tokens[:, inputs.input_ids.shape[1] :], skip_special_tokens=True
        )
        yield from zip(
            map(unlearning.rouge_l, replies, (s.answer for s in batch)), ratios, strict=True
        )


if __name__ == "__main__":
    main()
