"""The format of ReEditBench: a list of `{type, step1, step2}`, each step a ZsRE record."""

from typing import Any

from pydantic import model_validator

from .cases import RelationCase
from .errors import InputError
from .records import Names, Record, either, fields_of, listed
from .values import plain

#: What a step would not use, though a case does.
_CASE_FIELDS = {*RelationCase.model_fields} - {"subject", "object"}


class _Step(Record):
    subject: str
    src: str
    rephrase: str = ""
    answers: Names = ()
    loc: str = ""
    loc_ans: str = ""

    @model_validator(mode="before")
    @classmethod
    def _refuse_what_would_be_lost(cls, step: Any) -> Any:
        filled = {name for name, value in fields_of(step).items() if plain(value) is not None}
        if misplaced := filled & _CASE_FIELDS:
            raise InputError(f"{min(misplaced)} belongs beside the steps, and not in one")
        if ("loc" in filled) != ("loc_ans" in filled):
            raise InputError("loc and loc_ans go together, and one is empty")
        return step


class _NewStep(_Step):
    answers: Names


class _Entry(Record):
    step1: _Step
    step2: _NewStep


def parse_reeditbench(record: Any) -> RelationCase:
    """The fields of a relation case may stand beside the two steps, and add to them."""
    entry, fields = _Entry.model_validate(record), fields_of(record)
    old, new = entry.step1, entry.step2
    in_steps = {
        "subject": old.subject,
        "object": new.answers[0],
        "old_prompt": old.src,
        "new_prompt": new.src,
        "other_answer": next((a for a in old.answers[:1] if a != new.answers[0]), None),
    }
    for name, value in in_steps.items():
        fields[name] = either({**fields, "the steps": value}, "the steps", name)
    neighbours = {step.loc: step.loc_ans for step in (old, new) if step.loc}
    lists: dict[str, list[Any]] = {
        "old_paraphrases": [old.rephrase] if old.rephrase else [],
        "new_paraphrases": [new.rephrase] if new.rephrase else [],
        "neighbours": [{"prompt": p, "answer": a} for p, a in neighbours.items()],
    }
    return RelationCase.model_validate(
        fields | {name: own + listed(fields.get(name)) for name, own in lists.items()}
    )
