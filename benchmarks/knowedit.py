"""The ICE paper's table: each edit alone from the unedited model, on KnowEdit's four sets."""

import argparse
import logging
from pathlib import Path
from statistics import fmean

from easyedit_relation import RelationEditor, read_cases

SETS = {
    "ZsRE": "ZsRE/ZsRE-test-all.json",
    "WikiData counterfact": "wiki_counterfact/test_cf.json",
    "WikiData recent": "wiki_recent/recent_train.json",
    "WikiBio": "WikiBio/wikibio-test-all.json",
}
METRICS = ("edit_success", "portability", "locality", "fluency", "ppl_r")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("knowedit", type=Path, help="the folder of KnowEdit's files")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument(
        "--methods", nargs="+", default=["ice", "ft-m", "ft-l", "memit", "rome", "spaedit"]
    )
    parser.add_argument("--hparams", type=Path, help="a folder of YAMLs named for some methods")
    parser.add_argument("--records", type=int, default=25, help="of each set")
    parser.add_argument("--probes", type=int, default=3, help="of portability, and of locality")
    parser.add_argument("--generation-tokens", type=int, default=20)
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    chosen = {name: choose(args.knowedit / path, args) for name, path in SETS.items()}
    cases, editor = [case for own in chosen.values() for case in own], None
    print("| set | method |", " | ".join(METRICS), "| seconds an edit |")
    for method in args.methods:
        path = next(args.hparams.glob(f"{method}.yaml"), None) if args.hparams else None
        scores = editor.unedited_scores if editor else {}
        editor = RelationEditor(
            args.model, method, path, generation_tokens=args.generation_tokens, undo_damage=False
        )
        editor.unedited_scores = scores
        report = editor.edit_each_alone(cases)
        entries, seconds = iter(report.cases), report.seconds["edit"] / len(cases)
        groups = {name: [next(entries) for _ in own] for name, own in chosen.items()}
        for name, group in {**groups, "all": report.cases}.items():
            if method == args.methods[0]:
                print(row(name, "unedited", group, "before"), " |")
            print(
                row(name, method, group, "after"),
                f"{seconds:.1f} |" if name == "all" else " |",
                flush=True,
            )


def choose(path, args):
    """The first records; of WikiBio, the shortest, because a CPU is slow on the others."""
    cases = list(read_cases(path))
    if "bio" in path.name:
        cases.sort(key=lambda case: len(case.prompt + case.target_new))
    roles = ("portability", "locality")
    return [
        case.model_copy(update={role: getattr(case, role)[: args.probes] for role in roles})
        for case in cases[: args.records]
    ]


def row(name, method, entries, phase):
    found = ([v for e in entries for v in e[phase]["scores"].get(m, [])] for m in METRICS)
    cells = (f"{fmean(values):.3f}" if values else "" for values in found)
    return f"| {name} | {method} | {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
