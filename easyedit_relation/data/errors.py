"""Errors that name what the user got wrong."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


class InputError(ValueError):
    """A file, record, setting or model that cannot be used. Nothing has been changed."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid one."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    (nearest,) = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0)
    return InputError(f"unknown {kind} {name!r}; did you mean {by_folded[nearest]!r}?")


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the input that it would quote."""
    findings = []
    for finding in error.errors():
        field = ".".join(map(str, finding["loc"]))
        cause = finding["msg"].removeprefix("Value error, ")
        findings.append(f"{field}: {cause}" if field else cause)
    return "; ".join(findings)
