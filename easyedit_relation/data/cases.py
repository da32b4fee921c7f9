"""Relation cases: a request, and the probes that score it."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from .errors import unknown_name
from .requests import Request
from .text import Name, Text


class Record(BaseModel):
    """Field names in any letter case. Users' own fields pass, unless they look like a slip."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_names(cls, record: Any) -> Any:
        if not isinstance(record, Mapping):
            return record
        fields, known = {}, cls.model_fields
        for key, value in record.items():
            name = str(key).strip().lower().replace(" ", "_").replace("neighbor", "neighbour")
            if name in fields:
                raise ValueError(f"the field {name!r} is given twice")
            if name not in known and get_close_matches(name, known, cutoff=0.9):
                raise unknown_name("field", key, known)
            fields[name] = value
        unset = [name for name in known if not known[name].is_required()]
        return {k: v for k, v in fields.items() if not (k in unset and v in (None, ""))}


class Neighbour(Record):
    prompt: Text
    answer: Name


class RelationCase(Record):
    """(subject, old relation, object) becomes (subject, new relation, object)."""

    subject: Name
    object: Name
    old_prompt: Text
    new_prompt: Text
    replacement: Name | None = None
    # The rest is for scoring only.
    old_paraphrases: tuple[Text, ...] = ()
    new_paraphrases: tuple[Text, ...] = ()
    unrelated_prompts: tuple[Text, ...] = ()
    neighbours: tuple[Neighbour, ...] = ()
    other_answer: Name | None = None

    def request(self, position: int = 1) -> Request:
        return Request(
            self.new_prompt, self.subject, self.object, self.old_prompt, self.replacement, position
        )

    def host_request(self) -> dict[str, Any]:
        """The case as `BaseEditor.edit_requests` takes it."""
        request: dict[str, Any] = {
            "prompt": self.new_prompt,
            "target_new": self.object,
            "ground_truth": None,
            "locality": {},
            "portability": {},
            **self.model_dump(mode="json", exclude={"new_prompt", "object"}),
        }
        if self.new_paraphrases:
            request["rephrase_prompt"] = self.new_paraphrases[0]
        if self.neighbours:
            request["locality"]["neighborhood"] = {
                "prompt": self.neighbours[0].prompt,
                "ground_truth": self.neighbours[0].answer,
            }
        return request


@dataclass(frozen=True)
class Skipped:
    """A record that was left out, and why."""

    position: int
    reason: str
