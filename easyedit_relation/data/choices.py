"""The choices of a multiple-choice record, and which of them its answer names."""

import re
from collections.abc import Mapping
from itertools import takewhile
from string import ascii_lowercase
from typing import Any

from .errors import InputError
from .records import entries, fields_of
from .values import plain

#: An index from 0, or a letter as in "B", "b)" and "(B)".
LABEL = re.compile(r"(?P<index>[0-9]{1,2})|\(?(?P<letter>[A-Za-z])[.)]?")


def choices_of(fields: Mapping[str, Any]) -> list[Any]:
    """From `choices`; or, for an answer that is only a label, from `options` or columns A, B."""
    choices = entries(fields.get("choices"), by_line=True)
    if not choices and LABEL.fullmatch(str(plain(fields.get("answer"))).strip()):
        choices = entries(fields.get("options"), by_line=True) or _by_letter(fields)
    if len(choices) == 1 and isinstance(choices[0], Mapping):
        choices = _by_letter(fields_of(choices[0]))
    return keep_places(choices)


def keep_places(choices: list[Any]) -> list[Any]:
    """An empty choice keeps its place, because the answer counts places."""
    return ["" if choice is None else choice for choice in choices]


def _by_letter(fields: Mapping[str, Any]) -> list[Any]:
    choices = [plain(fields[letter]) for letter in takewhile(fields.__contains__, ascii_lowercase)]
    return choices if len(choices) > 1 else []


def right_choice(answer: Any, choices: list[Any]) -> int:
    """The index of the choice that an index, a letter or the choice's own text names."""
    if not (answer := str(plain(answer) or "").strip()):
        raise InputError("answer: is empty")
    label, texts = LABEL.fullmatch(answer), [str(choice).strip() for choice in choices]
    if label and label["index"] and int(answer) < len(choices):
        return int(answer)
    named = {texts.index(answer)} if answer in texts else set()
    if label and label["letter"]:
        named |= {ascii_lowercase.index(label["letter"].lower())} & {*range(len(choices))}
    if len(named) > 1:
        raise InputError(f"answer: {answer!r} is one choice's letter and another's text")
    if not named:
        raise InputError(
            f"answer: counts from 0, or is a letter or a choice's text; "
            f"{answer!r} names none of the {len(choices)} choices"
        )
    return named.pop()
