"""What all records have in common, whether they come from JSON or from a spreadsheet."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from .errors import unknown_name
from .tables import field_name
from .text import Name, Text

#: Everyday words that are a letter away from a field of ours, and still no slip.
_USERS_OWN = ("question",)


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
            name = _checked_name(key, tuple(known))
            if name in fields:
                raise ValueError(f"the field {name!r} is given twice")
            fields[name] = value
        unset = [name for name in known if not known[name].is_required()]
        return {k: v for k, v in fields.items() if not (k in unset and v in (None, ""))}


@lru_cache(1024)
def _checked_name(key: object, known: tuple[str, ...]) -> str:
    name = field_name(key)
    if name not in (*known, *_USERS_OWN) and get_close_matches(name, known, cutoff=0.9):
        raise unknown_name("field", str(key), known)
    return name


def listed(value: Any) -> Any:
    """A spreadsheet's cell holds a list as JSON, or with an entry on each line."""
    if not isinstance(value, str):
        return value
    if value.startswith(('["', "[{", "[]")):
        try:
            return json.loads(value)
        except RecursionError as error:
            raise ValueError("is nested too deeply") from error
    return [line.strip() for line in value.split("\n") if line.strip()]


def prompt_and_answer(value: Any) -> Any:
    """A cell gives a prompt with its answer as `prompt => answer`."""
    if not isinstance(value, str):
        return value
    prompt, arrow, answer = value.rpartition("=>")
    if not arrow:
        raise ValueError("expected `prompt => answer`")
    return {"prompt": prompt.strip(), "answer": answer}


Texts = Annotated[tuple[Text, ...], BeforeValidator(listed)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]


def fields_of(record: Any) -> dict[str, Any]:
    """A record's values by their tidy names, before its format is known."""
    if isinstance(record, BaseModel):
        return dict(record)
    return {field_name(k): v for k, v in record.items()} if isinstance(record, Mapping) else {}


@dataclass(frozen=True)
class Skipped:
    """A record that was left out, and why."""

    position: int
    reason: str
