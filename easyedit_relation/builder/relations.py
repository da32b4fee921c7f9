"""The table of wordings for Wikidata's properties."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..data.files import read_text


@dataclass(frozen=True)
class Relation:
    name: str
    cue: str
    old: str
    old_paraphrase: str
    new: str
    new_paraphrase: str


class Table:
    def __init__(self) -> None:
        entries = yaml.safe_load(read_text(Path(__file__).with_name("relations.yaml")))
        self.relations = {key: Relation(*entry) for key, entry in entries["relations"].items()}
        self.conditions: list[list[str]] = entries["conditions"]
        self.unrelated: list[str] = entries["unrelated"]
        self._by_name = {
            name.casefold(): key for key, own in self.relations.items() for name in (key, own.name)
        }
        self._cues = {key: re.compile(own.cue, re.I) for key, own in self.relations.items()}

    def named(self, name: str) -> str:
        """The id of the property with this id or name, or "" if the table lacks it."""
        return self._by_name.get(name.strip().casefold(), "")

    def recognise(self, wording: str) -> str:
        """The property with the longest cue in a prompt, where "{}" stands for the subject."""
        found = {key: match[0] for key, cue in self._cues.items() if (match := cue.search(wording))}
        return max(found, key=lambda key: len(found[key]), default="")


def fill(wording: str, subject: str) -> str:
    return wording.replace("{}", subject, 1)
