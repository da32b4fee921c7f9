"""Which format a set of cases has, and whether it is a public benchmark's."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .cases import RelationCase
from .errors import InputError
from .fact_formats import FLAT_FIELDS, parse_counterfact, parse_flat, parse_wikibio, parse_zsre
from .facts import FactCase
from .records import as_mapping, fields_of, named_values
from .reeditbench import parse_reeditbench
from .values import plain

Case = RelationCase | FactCase

#: So many of a file's records must have all of a benchmark's fields.
PUBLIC_SHARE = 0.9
#: KnowEdit's fields are ours too, so its files are known by what they call their probes.
_KNOWEDIT_KINDS = {
    "Relation_Specificity",
    "Forgetfulness",
    "Reasoning",
    "Subject_Aliasing",
    "Logical_Generalization",
}
#: Names that users give to columns of their own, in a case of either kind.
_HARMLESS = {"object", "ground_truth", "relation_id", "target_id"}
_FACT_FIELDS = {*FactCase.model_fields, *FLAT_FIELDS}
_FACT_ONLY = _FACT_FIELDS - {*RelationCase.model_fields, *_HARMLESS}
_RELATION_ONLY = {*RelationCase.model_fields} - {*_FACT_FIELDS, *_HARMLESS}


@dataclass(frozen=True)
class Format:
    parser: Callable[[Any], Case]
    #: The fields of the other kind of case, which this format would not use.
    foreign: Collection[str]
    #: Sets of fields, each written with spaces. A record with one of these sets has this format.
    marks: Sequence[str]
    #: Every record of a public file has one of these sets of fields.
    published: Sequence[str] = ()

    def parse(self, record: Any) -> Case:
        for name, value in fields_of(record).items():
            if name in self.foreign and plain(value) is not None:
                other = "fact" if name in _FACT_ONLY else "relation"
                raise InputError(
                    f"{name} is a field of {other} cases, which these are not; "
                    "a file holds either facts (prompt, target_new) "
                    "or relations (object, old_prompt, new_prompt)"
                )
        return self.parser(as_mapping(record))


_KNOWEDIT = "subject prompt target_new locality portability"
_RELATIONS = Format(RelationCase.model_validate, _FACT_ONLY, ["new_prompt"])
#: Where records fit two formats equally well, the earlier one is theirs.
_FORMATS = (
    Format(parse_reeditbench, _FACT_ONLY, ["step1", "step2"], ["type step1 step2"]),
    _RELATIONS,
    Format(
        parse_counterfact,
        _RELATION_ONLY,
        ["requested_rewrite"],
        ["requested_rewrite paraphrase_prompts neighborhood_prompts"],
    ),
    Format(
        parse_zsre, _RELATION_ONLY, ["src alt"], ["subject src alt rephrase answers loc loc_ans"]
    ),
    Format(parse_wikibio, _RELATION_ONLY, ["concept labels"], ["text concept labels locality"]),
    Format(
        parse_flat,
        _RELATION_ONLY,
        ["prompt", "target_new"],
        ["case_id subject prompt target_new ground_truth rephrase_prompt locality_prompt"],
    ),
)


def format_of(records: Sequence[Any]) -> Format:
    """The format that most of the records have."""
    # A table gives every row every column, so an empty field is no sign of a format.
    shapes = Counter(
        frozenset(name for name, value in named_values(record) if _is_filled(value))
        for record in records
    )

    def fitting(layout: Format) -> int:
        return sum(count for names, count in shapes.items() if _has(names, layout.marks))

    best = max(_FORMATS, key=fitting)
    return best if fitting(best) else _RELATIONS


def is_public(records: Sequence[Any], layout: Format) -> bool:
    """Whether the records are a benchmark's, and not a user's own under some of its names."""
    published = [*layout.published, *([_KNOWEDIT] if any(map(_is_knowedit, records)) else [])]
    whole = sum(_has(dict(named_values(record)), published) for record in records)
    return whole >= PUBLIC_SHARE * len(records) > 0


def _has(names: Collection[str], sets: Sequence[str]) -> bool:
    return any(all(name in names for name in own.split()) for own in sets)


def _is_filled(value: Any) -> bool:
    return isinstance(value, Mapping | list) or plain(value) is not None


def _is_knowedit(record: Any) -> bool:
    return any(
        isinstance(probes, Mapping) and probes.keys() & _KNOWEDIT_KINDS
        for name, probes in named_values(record)
        if name in ("locality", "portability")
    )
