"""Score one edited model with EasyEdit's `compute_edit_quality` and with ours, fluency included.

Run it in EasyEdit's environment, with EASYEDIT_HOME naming the checkout.
"""

import argparse
import logging
import time
from pathlib import Path
from statistics import fmean

from easyedit_relation import RelationEditor, read_cases
from easyedit_relation.host.access import need


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="ZsRE")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--limit", type=int, default=50)
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    quality, cases = need("evaluate:compute_edit_quality"), read_cases(args.cases, limit=args.limit)
    editor = RelationEditor(args.model, "ft-m", num_steps=5, in_use_cases=0)
    editor.edit(cases, evaluate=False)
    model, tokenizer, hparams = editor.model, editor.tokenizer, editor.hparams
    tokenizer.pad_token = tokenizer.eos_token

    start = time.perf_counter()
    with editor.workspace() as work:
        ours = editor.scorer.observe(work.network, work.prompter, list(cases), seed=0)
    fast, start = time.perf_counter() - start, time.perf_counter()
    theirs = [
        quality(
            model, args.model, hparams, tokenizer, request, hparams.device, test_generation=True
        )
        for request in cases.host_requests()
    ]
    slow = time.perf_counter() - start
    print(f"{len(cases)} records: EasyEdit {slow:.1f} s, ours {fast:.1f} s, {slow / fast:.1f}x")
    pairs = list(zip(ours, theirs, strict=True))
    for name, key in (("edit_success", "rewrite_acc"), ("rephrase_success", "rephrase_acc")):
        equal = sum(abs(seen.scores[name][0] - host[key][0]) < 1e-9 for seen, host in pairs)
        print(f"{name}: mean {fmean(seen.scores[name][0] for seen in ours):.3f}, equal in {equal}")
    equal = sum(seen.predictions == predictions_in(host) for seen, host in pairs)
    print(f"locality: the same predictions in {equal}")


def predictions_in(scores):
    return [tokens for kind in scores["locality"].values() for tokens in kind]


if __name__ == "__main__":
    main()
