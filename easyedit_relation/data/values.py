"""Values from JSON, spreadsheets, pandas and numpy as plain ones, in which empty is `None`."""

import re
from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

from pydantic import BaseModel

from .errors import InputError
from .text import clean

MAX_DEPTH = 16
#: How a value that stands for nothing is printed. Text that is spelt so is still text.
NOTHING = re.compile(r"None|null|<NA>|NaT|[-+]?(nan|inf|infinity)", re.I)


class Cell(str):
    """Text from a table, where a line break parts the entries of a list."""


def numeral(spelling: str) -> str:
    """A number keeps its spelling, because 1.50 is not 1.5; but pandas writes 1999 as 1999.0."""
    return spelling.removesuffix(".0")


def plain(value: Any, depth: int = 0) -> Any:
    """Numbers become text, and arrays lists. A list's empty entries keep their places."""
    if isinstance(value, str):
        return value if any(clean(character).strip() for character in value) else None
    if isinstance(value, bool | BaseModel):
        return value
    if depth > MAX_DEPTH:
        raise InputError("is nested too deeply")
    if isinstance(value, Mapping):
        return {key: plain(own, depth + 1) for key, own in value.items()} or None
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        entries = [plain(entry, depth + 1) for entry in value]
        return entries if any(entry is not None for entry in entries) else None
    if NOTHING.fullmatch(str(value)):
        return None
    return numeral(str(value)) if isinstance(value, Number) else value


def distinct(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Like `dict`, which would keep only the last value of a key that is there twice."""
    fields: dict[Any, Any] = {}
    for name, value in pairs:
        if name in fields:
            both = f"{fields[name]!r:.40} and {value!r:.40}"
            raise InputError(f"the field {name!r} is given twice, as {both}")
        fields[name] = value
    return fields
