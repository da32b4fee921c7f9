"""Subjects and answers as stretches of characters."""

import re
from typing import Annotated
from unicodedata import east_asian_width

from pydantic import AfterValidator, StringConstraints

from .errors import InputError

MAX_TEXT_CHARACTERS = 100_000
DONT_KNOW = "I don't know"


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_not_blank)]
Name = Annotated[Text, AfterValidator(str.strip)]


def find_subject(prompt: str, subject: str) -> tuple[int, int]:
    """The span of the subject's last mention. Whole words win, then the subject's own case."""
    # Any space matches any other, because pasted text often has non-breaking ones.
    literal = r"\s".join(map(re.escape, re.split(r"\s", subject)))
    whole_word = rf"(?<!\w){literal}(?!\w)"
    for pattern in (whole_word, f"(?i){whole_word}", literal):
        if mentions := list(re.finditer(pattern, prompt)):
            return mentions[-1].span()
    raise InputError(f"the subject is not in the prompt {prompt!r}")


def is_unspaced(character: str) -> bool:
    """Whether the character belongs to a script that puts no space between words."""
    return east_asian_width(character) in "WF"


def says(continuation: str, answer: str) -> bool:
    """Whether the text opens with the whole answer: "Iranian" does not say "Iran"."""
    text = continuation.lstrip()
    if not text.startswith(answer):
        return False
    last, following = answer[-1], text[len(answer) :][:1]
    return not (following.isalnum() and last.isalnum()) or is_unspaced(last)
