"""Make a set of cases on facts that a model knows, from the wordings of one split.

The two splits share no edited subject, no new relation and no wording. Tune on `dev`, and score
`final` once a design is settled.
"""

import argparse
import json
import random
import re
import zlib
from collections import Counter
from itertools import chain, zip_longest
from pathlib import Path

import yaml

from easyedit_relation.engine.answers import Question, ask
from easyedit_relation.engine.generation import generate
from easyedit_relation.engine.loading import open_model
from easyedit_relation.engine.prompter import Prompter

WORDINGS = Path(__file__).with_name("wordings")
SPLITS = ("dev", "final")
#: A relation's facts are put to the model in rounds, until enough are known. A round has this
#: share of the set's size.
ROUND_SHARE, MAX_CANDIDATES = 0.6, 480
#: A model that gives one answer to everything knows nothing, so no object fills a relation.
MAX_PER_OBJECT = 5
NEIGHBOURS, REPLY_TOKENS = 2, 32


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["relations", "facts"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--split", choices=SPLITS, required=True)
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--lre", type=Path, help="the LRE relations' folder of factual files")
    parser.add_argument("--counterfact", nargs="+", type=Path, help="in EasyEdit's flat format")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    if args.kind == "relations" and not (args.lre and args.counterfact):
        parser.error("relations need --lre and --counterfact")

    model = Model(args.model)
    with model.network.frozen():
        groups = list((relation_groups if args.kind == "relations" else fact_groups)(model, args))
    cases = list(filter(None, chain(*zip_longest(*groups))))[: args.size]
    lines = (json.dumps(case, ensure_ascii=False) + "\n" for case in cases)
    args.out.write_text("".join(lines), encoding="utf-8")
    print(f"{len(cases)} cases in {args.out}")


class Model:
    """Says which facts, each a subject and its answer, a model knows."""

    def __init__(self, name):
        self.network, self.plain = open_model(name)
        tokenizer = self.plain.tokenizer
        self.chat = tokenizer.chat_template and Prompter(tokenizer, self.network.window, True)

    def completes(self, template, facts):
        questions = [Question(template.format(subject), answer) for subject, answer in facts]
        replies = ask(self.network, self.plain, questions)
        return [fact for fact, reply in zip(facts, replies, strict=True) if reply.says_answer]

    def answers(self, template, facts):
        """In chat, anywhere in the reply."""

        def named(index, tokens):
            pattern = rf"(?i)\b{re.escape(facts[index][1])}"
            return bool(re.search(pattern, self.chat.decode(tokens)))

        replies = generate(
            self.network,
            [self.chat.encode(template.format(subject)).prompt for subject, _ in facts],
            [REPLY_TOKENS] * len(facts),
            lambda index, tokens: tokens[-1] in self.chat.special_tokens or named(index, tokens),
        )
        return [fact for index, fact in enumerate(facts) if named(index, replies[index].tokens)]


def table(name):
    return yaml.safe_load((WORDINGS / f"{name}.yaml").read_text(encoding="utf-8"))


def relation_groups(model, args):
    wordings, sources = table(f"relations-{args.split}"), table("sources")
    counterfact = [record for path in args.counterfact for record in json.loads(path.read_text())]
    rng, taken = random.Random(0), set()
    # Twice a relation's share, since the model knows too few facts of some.
    share = 2 * args.size // len(wordings["relations"])
    step = max(1, round(ROUND_SHARE * args.size))
    for name, relation in wordings["relations"].items():
        facts = [
            (subject, answer)
            for subject, answer in sorted(facts_from(sources[name], args.lre, counterfact).items())
            if SPLITS[zlib.crc32(subject.encode()) % 2] == args.split
            and answer.casefold()[:4] not in subject.casefold()
            and subject not in taken
        ]
        rng.shuffle(facts)
        rounds = [facts[start : start + step] for start in range(0, MAX_CANDIDATES, step)]
        relation["old"].sort(key=lambda wording: -len(model.completes(wording, rounds[0])))
        edited, spare = choose_facts(model, relation, rounds, share)
        taken.update(subject for subject, _ in edited + spare)
        print(f"{name}: {len(edited)} cases and {len(spare)} neighbours", flush=True)
        yield [relation_case(fact, relation, wordings["unrelated"], spare, rng) for fact in edited]


def facts_from(source, lre, counterfact):
    if "lre" in source:
        samples = json.loads((lre / f"{source['lre']}.json").read_text())["samples"]
        return {sample["subject"]: sample["object"] for sample in samples}
    return {
        record["subject"]: record["ground_truth"]
        for record in counterfact
        if record["prompt"].replace(record["subject"], "{}") in source["counterfact"]
    }


def choose_facts(model, relation, rounds, count):
    """Known facts to edit, those known in chat first; and other known ones, to be neighbours."""
    known, usable, in_chat, uses = [], [], [], Counter()
    for facts in rounds:
        found = model.completes(relation["old"][0], facts)
        known += found
        # An edit that is already true would succeed for free.
        already = model.completes(relation["new"][0], found)
        fresh = []
        for fact in found:
            if fact not in already and uses[fact[1]] < MAX_PER_OBJECT:
                uses[fact[1]] += 1
                fresh.append(fact)
        usable += fresh
        in_chat += model.answers(relation["old_question"], fresh) if model.chat else fresh
        if len(in_chat) >= count and len(known) >= count + 2 * NEIGHBOURS:
            break
    # Facts with different answers are held back, so that each case has a neighbour unlike itself.
    held_back = list({answer: (subject, answer) for subject, answer in known}.values())[:NEIGHBOURS]
    edited = [fact for fact in dict.fromkeys(in_chat + usable) if fact not in held_back][:count]
    return edited, [fact for fact in known if fact not in edited]


def neighbours_of(fact, spare, rng):
    """Those with another answer come first, since only they can show the object spreading."""
    shuffled = rng.sample(spare, len(spare))
    return sorted(shuffled, key=lambda other: other[1] == fact[1])[:NEIGHBOURS]


def relation_case(fact, relation, unrelated, spare, rng):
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
        "old_questions": [relation["old_question"].format(subject)],
        "new_questions": [relation["new_question"].format(subject)],
        "unrelated_prompts": [
            rng.choice(own).format(subject) for own in (relation["unrelated"], unrelated)
        ],
        "neighbours": [
            {"prompt": relation["old"][0].format(other), "answer": its_answer}
            for other, its_answer in neighbours_of(fact, spare, rng)
        ],
    }


def fact_groups(model, args):
    """Every second subject is this split's, and the other split's are its peers."""
    rng, own = random.Random(0), SPLITS.index(args.split)
    known_facts = table("known-facts")
    for name, kind in table(f"facts-{args.split}").items():
        rows = known_facts[name]
        facts = [(subject, answer) for subject, (answer, _) in rows.items()]
        known = model.answers(kind["questions"][0], facts)
        edited = [fact for fact in facts[own::2] if fact in known]
        peers = [fact for fact in facts[1 - own :: 2] if fact in known]
        others = dict(model.answers(kind["other"], [(s, rows[s][1]) for s, _ in edited]))
        print(f"{name}: {len(edited)} cases, {len(others)} with another known fact", flush=True)
        edited.sort(key=lambda fact: fact[0] not in others)
        yield [fact_case(fact, kind, rows, neighbours_of(fact, peers, rng), rng) for fact in edited]


def fact_case(fact, kind, rows, peers, rng):
    subject, answer = fact
    prompt, *paraphrases = (wording.format(subject) for wording in kind["prompts"])
    in_use = {answer, *(its_answer for _, its_answer in peers)}
    return {
        "subject": subject,
        "prompt": prompt,
        "target_new": rng.choice(sorted({row[0] for row in rows.values()} - in_use)),
        "ground_truth": answer,
        "paraphrases": paraphrases,
        "questions": [wording.format(subject) for wording in kind["questions"]],
        "other_facts": [{"prompt": kind["other"].format(subject), "answers": [rows[subject][1]]}],
        "locality": [
            {"prompt": kind["questions"][0].format(peer), "answers": [its_answer]}
            for peer, its_answer in peers
        ],
    }


if __name__ == "__main__":
    main()
