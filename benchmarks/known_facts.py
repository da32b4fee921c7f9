"""Unlearn facts that a model knows from pre-training, and see how many other facts it keeps."""

import argparse
import logging
import random
from pathlib import Path

from easyedit_relation import Unlearner, read_cases
from easyedit_relation.data.settings import parse_settings
from easyedit_relation.engine.answers import Question, ask


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="+", type=Path, help="relation cases; their old facts are used"
    )
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--forget", type=int, default=36)
    parser.add_argument("--set", default="seed: 0", help="settings, as YAML")
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    facts = {
        case.subject: (case.old_prompt, case.object)
        for path in args.cases
        for case in read_cases(path, batch_size=1)
    }
    unlearner = Unlearner(args.model, **parse_settings(args.set, "--set"))
    known = said(unlearner, list(facts.values()))
    random.Random(0).shuffle(known)
    forget, others = known[: args.forget], known[args.forget :]
    # The model is trained on the retain set, and never sees the rest.
    groups = {"forget": forget, "retain": others[::2], "unseen": others[1::2]}
    sets = (
        [{"question": q, "answer": a} for q, a in groups[name]] for name in ("forget", "retain")
    )
    report = unlearner.unlearn(*sets, score_limit=1)
    for name, group in groups.items():
        print(f"{name}: {len(said(unlearner, group))} of {len(group)} still known")
    print(f"perplexity {report.before['perplexity']:.2f} to {report.after['perplexity']:.2f}")
    print(report.summary["counts"], {name: round(s) for name, s in report.seconds.items()})


def said(unlearner, facts):
    with unlearner.workspace() as work:
        replies = ask(work.network, work.prompter, [Question(*fact) for fact in facts])
    return [fact for fact, reply in zip(facts, replies, strict=True) if reply.says_answer]


if __name__ == "__main__":
    main()
