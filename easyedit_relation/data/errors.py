"""Errors that name what the user got wrong."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError

_TYPE = re.compile(r"[\w-]+\[.*\]|constrained-\w+|_[A-Z]\w*")


class InputError(ValueError):
    """A file, record, setting or model that cannot be used. Nothing has been changed."""


class DamageError(InputError):
    """A batch took the model past the limit of the damage check, and was undone."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid one."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    (nearest,) = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0)
    return InputError(f"unknown {kind} {name!r}; did you mean {by_folded[nearest]!r}?")


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the input or the classes that it would name."""
    findings = []
    for finding in error.errors():
        # Among the fields, the location has the type of each member of a union.
        field = ".".join(str(part) for part in finding["loc"] if not _TYPE.fullmatch(str(part)))
        cause = finding["msg"].removeprefix("Value error, ")
        if finding["type"] != "value_error":
            cause = re.sub(r" or (an )?instance of \w+", "", cause).replace("tuple", "list")
        findings.append(f"{field}: {cause}" if field else cause)
    return "; ".join(dict.fromkeys(findings))
