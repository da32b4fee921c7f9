"""Stage 1: facts from ZsRE, CounterFact, Wikidata triples or a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..data.files import PathLike, read_records
from ..data.records import Record, fields_of, named_values, one_or_more
from ..data.requests import naming
from ..data.spelling import as_meant
from ..data.text import Name
from .relations import Table, fill

COLUMNS = ("subject", "relation", "object", "prompt", "paraphrase")


@dataclass(frozen=True)
class Fact:
    subject: str
    object: str
    #: Wikidata's id, where the table has the property.
    relation: str
    prompt: str
    paraphrase: str


@dataclass(frozen=True)
class Drop:
    """Something that a stage left out. There are few reasons, so that they can be counted."""

    reason: str
    subject: str
    detail: str = ""


class _Row(Record):
    subject: Name
    object: Name
    relation: str = ""
    prompt: str = ""
    paraphrase: str = ""


def collect(sources: Sequence[PathLike], table: Table) -> Iterator[Fact | Drop]:
    for path in (file for source in sources for file in _files(Path(source))):
        records = read_records(path, COLUMNS)
        named = [dict(named_values(record)) for record in records]
        is_own = any("object" in fields for fields in named)
        if not (is_own or any(_row(fields, path).get("object") for fields in named)):
            raise InputError(
                f"{path}: not ZsRE, CounterFact or Wikidata triples, and has no subject and object"
            )
        for position, record in enumerate(records, 1):
            try:
                with naming(f"{path}: record {position}"):
                    fields = record if is_own else _row(fields_of(record), path)
                    row = as_meant(_Row.model_validate(fields), verbatim=not is_own)
            except InputError as error:
                # A user can mend their own file, but not a public one.
                if is_own:
                    raise
                yield Drop("malformed record", "", str(error))
            else:
                yield _fact(row, table)


def _files(source: Path) -> list[Path]:
    """A folder holds Wikidata triples, in a file for each property."""
    if not source.is_dir():
        return [source]
    if files := sorted(source.rglob("P[0-9]*.jsonl")):
        return files
    raise InputError(f"{source}: holds no files of triples, such as P19.jsonl")


def _row(fields: dict[str, Any], path: Path) -> dict[str, Any]:
    """A public record's true fact, under our names."""
    if "sub_label" in fields:
        relation = fields.get("predicate_id") or path.stem
        return {
            "subject": fields["sub_label"],
            "object": fields.get("obj_label"),
            "relation": relation,
        }
    if rewrite := fields_of(fields.get("requested_rewrite")):
        true = fields_of(rewrite.get("target_true")).get("str")
        return {
            "subject": rewrite.get("subject"),
            "object": true,
            "relation": rewrite.get("relation_id"),
            "prompt": rewrite.get("prompt"),
        }
    answers = fields.get("answers") or fields.get("ground_truth")
    return {
        "subject": fields.get("subject"),
        "object": next(iter(one_or_more(answers)), None),
        "prompt": fields.get("src") or fields.get("prompt"),
        # The flat CounterFact's paraphrases open with a stray sentence.
        "paraphrase": fields.get("rephrase"),
    }


def _fact(row: _Row, table: Table) -> Fact | Drop:
    prompt = row.prompt
    key = (
        table.named(row.relation)
        if row.relation
        else table.recognise(prompt.replace(row.subject, "{}"))
    )
    if not (key or prompt):
        return Drop("no prompt, and the relation is not in the table", row.subject, row.relation)
    paraphrase = row.paraphrase
    if key:
        own = table.relations[key]
        prompt = prompt or fill(own.old, row.subject)
        others = (fill(wording, row.subject) for wording in (own.old_paraphrase, own.old))
        paraphrase = paraphrase or next(other for other in others if other != prompt)
    return Fact(row.subject, row.object, key, prompt, paraphrase)
