"""The format of ReEditBench: a list of `{type, step1, step2}`, each step a ZsRE record."""

from typing import Any

from .cases import Neighbour, RelationCase
from .records import Names, Record


class _Step(Record):
    subject: str
    src: str
    rephrase: str = ""
    answers: Names = ()
    loc: str = ""
    loc_ans: str = ""


class _NewStep(_Step):
    answers: Names


class _Entry(Record):
    step1: _Step
    step2: _NewStep


def parse_reeditbench(record: Any, use_replacement: bool = False) -> RelationCase:
    entry = _Entry.model_validate(record)
    old, new = entry.step1, entry.step2
    other = next((answer for answer in old.answers[:1] if answer != new.answers[0]), None)
    neighbours = {step.loc: step.loc_ans for step in (old, new) if step.loc and step.loc_ans}
    return RelationCase(
        subject=old.subject,
        object=new.answers[0],
        old_prompt=old.src,
        new_prompt=new.src,
        replacement=other if use_replacement else None,
        other_answer=other,
        old_paraphrases=(old.rephrase,) if old.rephrase else (),
        new_paraphrases=(new.rephrase,) if new.rephrase else (),
        neighbours=tuple(Neighbour(prompt=p, answer=a) for p, a in neighbours.items()),
    )
