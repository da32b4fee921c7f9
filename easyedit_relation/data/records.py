"""What all records have in common, whether they come from JSON, a spreadsheet or pandas."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from .errors import InputError, unknown_name
from .literals import unpacked
from .tables import field_name
from .text import Name, Text
from .values import Cell, distinct, plain

#: Names in common use that are a letter away from a field of ours, and still no slip.
_USERS_OWN = ("question", "questions", "target_neg")


class Record(BaseModel):
    """Field names in any letter case, and empty is absent.

    Users' own fields pass, unless they look like a slip.
    """

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, record: Any) -> Any:
        if not isinstance(record := as_mapping(record), Mapping):
            return record
        known, fields = cls.model_fields, fields_of(record)
        for key in record:
            _check_name(key, tuple(known))
        values = {name: plain(fields[name]) for name in known if name in fields}
        for name, value in values.items():
            if value is None and known[name].is_required():
                raise InputError(f"{name}: is empty")
        return {name: value for name, value in values.items() if value is not None}


@lru_cache(1024)
def _check_name(key: object, known: tuple[str, ...]) -> None:
    name = field_name(key)
    if name not in (*known, *_USERS_OWN) and get_close_matches(name, known, cutoff=0.9):
        raise unknown_name("field", str(key), known)


def entries(value: Any, by_line: bool = False) -> list[Any]:
    """One value, or a list of them, which a text may spell. Empty entries keep their places."""
    value = unpacked(plain(value))
    if isinstance(value, str) and (by_line or isinstance(value, Cell)):
        return [line.strip() for line in value.split("\n") if line.strip()]
    return value if isinstance(value, list) else [] if value is None else [value]


def one_or_more(value: Any) -> list[Any]:
    """For a field that often holds one text, which outside a table may have several lines."""
    return [entry for entry in entries(value) if entry is not None]


def listed(value: Any) -> Any:
    """For a field that is a list, so that a text has an entry on each line."""
    return [entry for entry in entries(value, by_line=True) if entry is not None]


def _texts(value: Any) -> Any:
    """A dictionary can be a list of one probe, but not of one text."""
    return value if isinstance(value, Mapping) else listed(value)


def prompt_and_answer(value: Any) -> Any:
    """A prompt with its answer, as a pair or, in a cell, as `prompt => answer`."""
    if isinstance(value, list) and len(value) == 2:
        return {"prompt": value[0], "answer": value[1]}
    if not isinstance(value, str):
        return value
    prompt, arrow, answer = value.rpartition("=>")
    if not arrow:
        raise InputError("expected `prompt => answer`")
    return {"prompt": prompt.strip(), "answer": answer}


Texts = Annotated[tuple[Text, ...], BeforeValidator(_texts)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_texts)]
#: One context may have several lines, even in a cell.
Contexts = Annotated[
    tuple[Text, ...],
    BeforeValidator(lambda value: one_or_more(str(value) if isinstance(value, Cell) else value)),
]


def as_records(source: Iterable[Any]) -> list[Any]:
    """The records of an iterable, or the rows of a DataFrame."""
    if hasattr(source, "itertuples") and hasattr(source, "columns"):
        rows = (
            [Cell(value) if isinstance(value, str) else value for value in row]
            for row in source.itertuples(index=False)
        )
        return [distinct(zip(source.columns, row, strict=True)) for row in rows]
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"expected a file or a list of records, not a {type(source).__name__}")
    return list(map(as_mapping, source))


def as_mapping(record: Any) -> Any:
    """A row of a DataFrame is a Series or a named tuple."""
    convert = getattr(record, "to_dict", None) or getattr(record, "_asdict", None)
    return convert() if convert else record


def fields_of(record: Any) -> dict[str, Any]:
    """A record's values by their tidy names, before its format is known."""
    return distinct(named_values(record))


def named_values(record: Any) -> list[tuple[str, Any]]:
    """The same as pairs, among which a name may repeat."""
    record = dict(record) if isinstance(record, BaseModel) else as_mapping(record)
    pairs = record.items() if isinstance(record, Mapping) else ()
    return [(field_name(key), value) for key, value in pairs]


def either(fields: Mapping[str, Any], *synonyms: str) -> Any:
    """The value that a record has under any of these names. Two must not differ."""
    given = [(name, value) for name in synonyms if (value := plain(fields.get(name))) is not None]
    for name, value in given[1:]:
        if value != given[0][1]:
            raise InputError(f"{given[0][0]} and {name} mean the same, but differ; keep one")
    return given[0][1] if given else None


@dataclass(frozen=True)
class Skipped:
    """A record that was left out, and why."""

    position: int
    reason: str
