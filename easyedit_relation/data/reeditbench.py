"""The format of ReEditBench: a list of `{type, step1, step2}`, each step a ZsRE record."""

from typing import Any

from pydantic import Field

from .cases import Neighbour, RelationCase
from .records import Record


class _Step(Record):
    subject: str
    src: str
    rephrase: str = ""
    answers: list[str] = Field(default_factory=list)
    loc: str = ""
    loc_ans: str = ""


class _NewStep(_Step):
    answers: list[str] = Field(min_length=1)


class _Entry(Record):
    step1: _Step
    step2: _NewStep


def parse_reeditbench(record: Any, use_replacement: bool = False) -> RelationCase:
    entry = _Entry.model_validate(record)
    old, new = entry.step1, entry.step2
    others = (answer.strip() for answer in old.answers[:1])
    other = next((answer for answer in others if answer != new.answers[0].strip()), None)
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
