"""JSON; and lists and dictionaries in a cell, as JSON has them or Python or numpy prints them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .errors import InputError
from .values import NOTHING, distinct, numeral, plain

_CALL = r"(?:np\.\w+|array|list)\("
_TOKEN = re.compile(
    r"""
      (?P<text> '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" )
    | (?P<opening> CALL | [\[({] )
    | (?P<closing> [])}] )
    | (?P<colon> : )
    | (?P<skipped> , | dtype=[^)]* )
    | (?P<word> [^]\[(){}:,\s]+ )
    """.replace("CALL", _CALL),
    re.VERBOSE,
)
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?")
#: Text that may be a literal. Round brackets need a comma, or "(1999)" would be a list.
_POSSIBLE = re.compile(rf"\[.*\]|\{{.*\}}|\((.*,.*)?\)|{_CALL}.*\)", re.S)
#: Text that can only have been meant as one.
_MEANT = re.compile(r"""\[[\s\[{(]*["'\u201c\u2018]|\{\s*["']\w+["']\s*:|\[[^]\[]*,[^]\[]*\]$""")


def parse_json(text: str) -> Any:
    return json.loads(text, parse_int=str, parse_float=numeral, object_pairs_hook=distinct)


def unpacked(value: Any) -> Any:
    """The list or dictionary that a text spells. Any other value comes back as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if _POSSIBLE.fullmatch(text):
        for parse in (parse_json, _parse_printed):
            with suppress(json.JSONDecodeError, SyntaxError, RecursionError):
                return plain(parse(text))
    if _MEANT.match(text):
        raise InputError(f'{text!r:.60} is not a whole list; write it as ["one", "two"]')
    return value


@dataclass
class _Bracket:
    opening: str
    entries: list[Any] = field(default_factory=list)
    colons: int = 0

    def closed_by(self, closing: str) -> Any:
        if self.opening[-1:] + closing not in ("[]", "()", "{}"):
            raise SyntaxError
        if self.colons:
            keys, values = self.entries[::2], self.entries[1::2]
            if not (len(keys) == len(values) == self.colons and set(map(type, keys)) == {str}):
                raise SyntaxError
            return distinct(zip(keys, values, strict=True))
        is_call = len(self.opening) > 1
        return self.entries[0] if is_call and self.entries else self.entries


def _parse_printed(text: str) -> Any:
    """Not `ast.literal_eval`: numpy prints no commas, so that would join its strings into one."""
    brackets = [_Bracket("")]
    for token in _TOKEN.finditer(text):
        if token["opening"]:
            brackets.append(_Bracket(token[0]))
        elif token["closing"]:
            value = brackets.pop().closed_by(token[0])
            brackets[-1].entries.append(value)
        elif token["colon"]:
            brackets[-1].colons += 1
        elif not token["skipped"]:
            brackets[-1].entries.append(_string(token[0]) if token["text"] else _word(token[0]))
    found = brackets[0].entries
    if len(brackets) > 1 or (len(found) > 1 and set(map(type, found)) != {dict}):
        raise SyntaxError
    return found[0] if len(found) == 1 else found


def _string(token: str) -> str:
    with warnings.catch_warnings():
        # An unknown escape, as in a path, stays as it is.
        warnings.simplefilter("ignore")
        return ast.literal_eval(token)


def _word(token: str) -> str | None:
    if _NUMBER.fullmatch(token):
        return numeral(token).removesuffix(".")
    if not NOTHING.fullmatch(token):
        raise SyntaxError
    return None
