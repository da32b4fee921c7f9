"""A record as its writer meant it: one spelling for text that looks the same, and `{}` filled."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from .records import Record
from .text import clean, fill_subject

Kind = TypeVar("Kind", bound=Record)

#: The fields that speak of the subject. Neighbours and locality probes speak of others.
_ABOUT_THE_SUBJECT = re.compile(r"\w*(prompts?|paraphrases?|questions)|other_facts|portability")


def as_meant(record: Kind, verbatim: bool = False) -> Kind:
    """With `verbatim`, for a benchmark whose scores must stay comparable, only `{}` is filled."""
    given = fields = record.model_dump()
    subject = given.get("subject", "")
    if not verbatim:
        subject = _respell(subject, "")
        fields = _map_texts(partial(_respell, subject=subject), given)
    fill = partial(fill_subject, subject=subject)
    fields = {
        name: _map_texts(fill, value, "prompt") if _ABOUT_THE_SUBJECT.fullmatch(name) else value
        for name, value in fields.items()
    }
    return record if fields == given else record.model_validate(fields)


def _respell(text: str, subject: str) -> str:
    if "\n" not in text:
        return re.sub(r"(?<=\S) {2,}(?=\S)", " ", clean(text))
    # A passage may be laid out with spaces, so it changes only for the subject's sake.
    mention = " +".join(map(re.escape, subject.split(" ")))
    respelt, mentions = re.subn(mention, lambda m: re.sub(" +", " ", m[0]), clean(text), flags=re.I)
    return respelt if mentions else text


def _map_texts(change: Callable[[str], str], value: Any, only_key: str = "") -> Any:
    if isinstance(value, dict):
        return {
            key: _map_texts(change, own, only_key) if only_key in ("", key) else own
            for key, own in value.items()
        }
    if isinstance(value, tuple):
        return tuple(_map_texts(change, entry, only_key) for entry in value)
    return change(value) if isinstance(value, str) else value
