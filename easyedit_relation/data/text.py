"""Subjects and answers as stretches of characters."""

import re
from typing import Annotated
from unicodedata import east_asian_width, normalize

from pydantic import AfterValidator, StringConstraints

from .errors import InputError

MAX_TEXT_CHARACTERS = 100_000
DONT_KNOW = "I don't know"

# Joiners shape Arabic, Indic scripts and emoji, and the wide space belongs to Chinese and Japanese.
_INVISIBLE = re.compile(
    r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
    r"|(?<![\u0590-\U0010ffff])[\u200c\u200d]+"
)
_ODD_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u205f]|(?<![\u2e80-\uffff])\u3000")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_not_blank)]
Name = Annotated[Text, AfterValidator(str.strip)]


def clean(text: str) -> str:
    """One spelling for pasted texts that look the same, and that a model reads as different."""
    if text.isascii():
        return text
    return normalize("NFC", _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text)))


def fill_subject(prompt: str, subject: str) -> str:
    """EasyEdit lets "{}" stand for the subject. Beside the subject, braces are text."""
    if not subject or "{}" not in prompt:
        return prompt
    mention = rf"(?<![A-Za-z]){re.escape(subject)}(?![A-Za-z])"
    return prompt if re.search(mention, prompt) else prompt.replace("{}", subject, 1)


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
