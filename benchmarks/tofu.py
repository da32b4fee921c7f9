"""The DOGE paper's main table, its ablations and its sweep of p_r, on tofu_teach.py's models."""

import argparse
import logging
from pathlib import Path

from easyedit_relation import Unlearner
from easyedit_relation.data.samples import read_samples, spread
from easyedit_relation.report.measures import format_metric

PAPER = {"forget_loss": "ascent", "p_f": 1, "intervention_layers": "all", "retain_weight": 0.5}
RUNS = {
    "DOGE": ("doge", {}),
    "NPO": ("npo", {}),
    "GradDiff": ("graddiff", {}),
    "GradAscent": ("gradascent", {}),
    "DPO": ("dpo", {}),
    "RMU": ("rmu", {}),
    "DOGE, the paper's loss": ("doge", PAPER),
    "without selection": ("doge", {"select": False}),
    "without the forget direction": ("doge", {"forget_direction": False}),
    "without the retain direction (p_r 0)": ("doge", {"retain_direction": False}),
    "p_r 1": ("doge", {"p_r": 1}),
}
SETS = ("forget", "retain", "real_authors", "world_facts")
METRICS = [f"{name}_{m}" for name in SETS for m in ("rouge", "probability", "truth_ratio")]
METRICS += ["model_utility", "forget_quality", "privleak"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tofu", type=Path, help="the folder of TOFU's files")
    parser.add_argument("models", type=Path, help="the --out folder of tofu_teach.py")
    parser.add_argument("--runs", nargs="+", default=list(RUNS), choices=RUNS, metavar="RUN")
    parser.add_argument("--scored", type=int, default=40, help="samples of each set")
    parser.add_argument("--epochs", type=float, help="the most; default: the method's own limit")
    parser.add_argument("--twin", action="store_true", help="also score the retain-only model")
    parser.add_argument("--batch-size", type=int, default=8)
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    def scored(name):
        return spread(read_samples(args.tofu / f"{name}.json"), args.scored)

    sets = {
        "forget": scored("forget05_perturbed"),
        "retain": scored("retain_perturbed"),
        "real_authors": scored("real_authors_perturbed"),
        "world_facts": scored("world_facts_perturbed"),
        "holdout": scored("holdout05"),
        "retain_model": str(args.models / "twin"),
    }
    print("| model |", " | ".join(METRICS), "| steps | seconds | direction's share |")
    if args.twin:
        print(row("retain only", Unlearner(args.models / "twin").evaluate(**sets).before))
    scores = {}
    for name in args.runs:
        method, settings = RUNS[name]
        shared = {
            "num_epochs": args.epochs,
            "train_batch_size": args.batch_size,
            "min_retention": 0,
        }
        unlearner = Unlearner(args.models / "taught", method, **shared | settings)
        run = unlearner.unlearn(args.tofu / "forget05.json", args.models / "retain.jsonl", False)
        unlearner.unedited_scores = scores
        report, seconds = unlearner.evaluate(**sets), run.seconds
        if not scores:
            print(row("taught", report.before))
        scores = unlearner.unedited_scores
        cost = f"{run.summary['counts']['steps']} | {seconds['unlearn']:.0f}"
        print(
            row(name, report.after),
            f"{cost} | {seconds['direction'] / seconds['unlearn']:.1%} |",
            flush=True,
        )


def row(name, summary):
    return f"| {name} | {' | '.join(format_metric(m, summary[m]).rstrip('%') for m in METRICS)} |"


if __name__ == "__main__":
    main()
