"""Reference texts about targets, for consistency and for the Wiki probe."""

import json
from collections import defaultdict
from dataclasses import dataclass

from .files import PathLike, read_records
from .records import Record, fields_of
from .requests import naming
from .text import Name, clean

#: ROME's `attribute_snippets.json` is over 900 MB.
MAX_REFERENCE_BYTES = 2 * 2**30


class _Reference(Record):
    target: Name
    text: str


class _Sample(Record):
    text: str = ""


class _Snippets(Record):
    relation_id: str
    target_id: str
    samples: tuple[_Sample, ...] = ()


@dataclass(frozen=True)
class References:
    #: By the target's text or, in ROME's file, by the ids of the relation and the target.
    texts: dict[str, list[str]]

    def about(self, target: str, relation_id: str = "", target_id: str = "") -> list[str]:
        return self.texts.get(json.dumps([relation_id, target_id])) or self.texts.get(
            clean(target), []
        )


def read_references(path: PathLike) -> References:
    texts: dict[str, list[str]] = defaultdict(list)
    records = read_records(path, _Reference.model_fields, MAX_REFERENCE_BYTES)
    for position, record in enumerate(records, 1):
        with naming(f"{path}: record {position}"):
            if "samples" in fields_of(record):
                snippets = _Snippets.model_validate(record)
                key = json.dumps([snippets.relation_id, snippets.target_id])
                texts[key] += [sample.text for sample in snippets.samples]
            else:
                reference = _Reference.model_validate(record)
                texts[clean(reference.target)].append(reference.text)
    return References(dict(texts))
