"""Fact edits, all kept, scored over the whole set and over the third with the largest residuals."""

import argparse
import logging
from pathlib import Path
from statistics import fmean

from easyedit_relation import RelationEditor

METRICS = ("efficacy", "generalization", "specificity")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="ZsRE or CounterFact")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--methods", nargs="+", default=["alphaedit", "spaedit", "relink"])
    parser.add_argument("--limit", type=int, default=300)
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    editor = RelationEditor(args.model, "spaedit")
    cases = editor.read(args.cases, limit=args.limit)
    residuals = dict(zip(cases.cases, editor.difficulties(cases), strict=True))
    hard = sorted(residuals, key=residuals.get)[-len(cases) // 3 :]
    print(f"{len(cases)} edits, {len(hard)} of them hard")
    columns = [f"{metric}{part}" for part in ("", ", hard") for metric in METRICS]
    print("| method |", " | ".join(columns), "| perplexity | seconds |")
    for method in args.methods:
        scores, editor = (
            editor.unedited_scores,
            RelationEditor(args.model, method, generation_tokens=0, undo_damage=False),
        )
        editor.unedited_scores = scores
        report = editor.edit(cases)
        cells = [
            fmean(
                value
                for entry in report.cases
                if entry["position"] in positions
                for value in entry["after"]["scores"].get(metric, [])
            )
            for positions in (residuals, hard)
            for metric in METRICS
        ]
        growth = report.after["perplexity"] / report.before["perplexity"] - 1
        rates = " | ".join(f"{cell:.1%}" for cell in cells)
        print(f"| {method} | {rates} | {growth:+.1%} | {report.seconds['edit']:.0f} |", flush=True)


if __name__ == "__main__":
    main()
