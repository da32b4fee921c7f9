"""Edit with the required fields alone, in one batch, and see how the edits hold in use."""

import argparse
import logging
from pathlib import Path

from rich.console import Console

from easyedit_relation import RelationEditor, read_cases
from easyedit_relation.data.settings import parse_settings
from easyedit_relation.report.measures import format_metric
from easyedit_relation.report.terminal import in_use_tables

REQUIRED = {"subject", "object", "old_prompt", "new_prompt", "prompt", "target_new"}
CLASSIC = ("success", "efficacy", "generalization", "bleed", "specificity", "specificity_sure")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--methods", nargs="+", default=["relink"])
    parser.add_argument("--limit", type=int)
    parser.add_argument("--set", default="seed: 0", help="settings and scorer options, as YAML")
    parser.add_argument("--made-up", action="store_true", help="score with the required fields too")
    parser.add_argument("--plain", action="store_true", help="score a chat model as plain text")
    parser.add_argument("--worst", type=int, default=0, help="print so many of the worst replies")
    parser.add_argument("--replies", action="store_true", help="print every reply, whole")
    parser.add_argument("--out", type=Path, help="a folder for each method's report")
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    cases = list(read_cases(args.cases, batch_size=1, limit=args.limit))
    required = [case.model_dump(include=REQUIRED) for case in cases]
    settings = {"batch_size": len(cases), "in_use_cases": len(cases), "generation_tokens": 0}
    settings |= {"undo_damage": False}
    settings |= parse_settings(args.set, "--set")
    unedited_scores = {}
    for method in args.methods:
        editor = RelationEditor(args.model, method, **settings)
        editor.unedited_scores = unedited_scores
        seconds = editor.edit(required, evaluate=False).seconds["edit"]
        if args.plain:
            editor.tokenizer.chat_template, editor.hparams.use_chat_template = None, False
        report = editor.evaluate(required if args.made_up else cases)
        unedited_scores = editor.unedited_scores
        if args.replies:
            print_replies(report)
        print_scores(report, args.worst)
        print(f"{method}: {seconds:.1f} s to edit, {report.seconds['score']:.1f} s to score\n")
        if args.out:
            report.save(args.out / method, overwrite=True)


def print_scores(report, worst):
    Console().print(*in_use_tables(report, worst))
    before, after = report.before, report.after
    print(", ".join(f"{n} {format_metric(n, after[n])}" for n in CLASSIC if n in after))
    names = [name for name in ("perplexity", "perplexity_after_mention") if name in after]
    print(", ".join(f"{name} {after[name] / before[name] - 1:+.1%}" for name in names))


def print_replies(report):
    for case in report.cases:
        before, after = case["before"], case["after"]
        for measure, replies in after["said"].items():
            if f"{measure}_probes" not in report.after:
                continue
            rows = zip(before["said"][measure], replies, after["scores"][measure], strict=True)
            for earlier, reply, value in rows:
                print(f"{measure} = {'not counted' if value is None else value}")
                print(f"  prompt: {reply['prompt'][-160:]!r}")
                print(f"  before: {earlier['said']!r}\n  after:  {reply['said']!r}")


if __name__ == "__main__":
    main()
