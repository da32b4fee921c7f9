"""Make relation cases from CounterFact, on facts that a model knows."""

import argparse
import json
import random
from itertools import chain, zip_longest
from pathlib import Path

import yaml

from easyedit_relation import RelationEditor
from easyedit_relation.engine.answers import Question, ask

CANDIDATES_PER_RELATION = 250


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counterfact", nargs="+", type=Path, help="files in EasyEdit's flat format")
    parser.add_argument("--model", required=True)
    parser.add_argument("--group", choices=["first", "second"], required=True)
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--any-facts", action="store_true", help="known to the model or not")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()

    wordings = yaml.safe_load(Path(__file__).with_name("wordings.yaml").read_text())[args.group]
    records = [record for path in args.counterfact for record in json.loads(path.read_text())]
    editor = RelationEditor(args.model)
    network, prompter = editor.hparams.open(editor.model, editor.tokenizer)
    rng, taken, groups = random.Random(0), set(), []
    for relation in wordings["relations"]:
        facts = {
            record["subject"]: record["ground_truth"]
            for record in records
            if record["prompt"].replace(record["subject"], "{}") in relation["facts"]
            and record["ground_truth"] not in record["subject"]
            and record["subject"] not in taken
        }
        facts = rng.sample(sorted(facts.items()), min(len(facts), CANDIDATES_PER_RELATION))
        taken.update(subject for subject, _ in facts)
        questions = [Question(relation["old"][0].format(s), answer) for s, answer in facts]
        with network.frozen():
            replies = ask(network, prompter, questions)
        known = [fact for fact, reply in zip(facts, replies, strict=True) if reply.says_answer]
        # A third of the known facts are never edited, and serve as neighbours.
        neighbours = known[: len(known) // 3]
        edited = [fact for fact in (facts if args.any_facts else known) if fact not in neighbours]
        groups.append([case(f, relation, wordings["unrelated"], neighbours, rng) for f in edited])
        print(f"{relation['old'][0]!r}: {len(known)} of {len(facts)} known")

    cases = list(filter(None, chain(*zip_longest(*groups))))[: args.size]
    args.out.write_text("".join(json.dumps(case) + "\n" for case in cases))


def case(fact, relation, unrelated, neighbours, rng):
    subject, answer = fact
    (old, *old_paraphrases), (new, *new_paraphrases) = (
        [wording.format(subject) for wording in relation[kind]] for kind in ("old", "new")
    )
    return {
        "subject": subject,
        "object": answer,
        "old_prompt": old,
        "new_prompt": new,
        "old_paraphrases": old_paraphrases,
        "new_paraphrases": new_paraphrases,
        "unrelated_prompts": [wording.format(subject) for wording in rng.sample(unrelated, 2)],
        "neighbours": [
            {"prompt": relation["old"][0].format(other), "answer": its_answer}
            for other, its_answer in rng.sample(neighbours, min(2, len(neighbours)))
        ],
    }


if __name__ == "__main__":
    main()
