"""A set of cases, read from a file or given in Python, and checked as a whole."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from .cases import RelationCase
from .errors import InputError
from .facts import PASSED_ON
from .files import PathLike, read_records
from .formats import Case, format_of, is_public
from .records import Skipped, as_records, named_values
from .requests import Request, Screen, naming, record_name
from .spelling import as_meant

COLUMNS = ("subject", "object", "old_prompt", "new_prompt", "prompt", "target_new", "src", "alt")


@dataclass
class CaseSet:
    #: The usable cases, by their position in the input, from 1.
    cases: dict[int, Case] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    #: Whether they come from a public benchmark's file.
    public: bool = False
    #: What messages call them: their file's name, if they have one.
    name: str = field(default="cases", compare=False)

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases.values())

    def __getitem__(self, index: int) -> Case:
        return list(self)[index]

    def only(self, positions: Iterable[int]) -> "CaseSet":
        return CaseSet(
            {p: self.cases[p] for p in sorted(positions)}, self.skipped, self.public, self.name
        )

    def requests(self) -> list[Request]:
        return [case.request(position) for position, case in self.cases.items()]

    def host_requests(self) -> list[dict[str, Any]]:
        """The argument of EasyEdit's `edit_requests`."""
        return [case.host_request() for case in self]

    def edit_arguments(self) -> dict[str, Any]:
        """The keyword arguments of EasyEdit's `edit` and `batch_edit`."""
        rows = self.host_requests()
        extra = {*RelationCase.model_fields, *PASSED_ON} & rows[0].keys()
        # The host takes a paraphrase or a subject for every prompt or for none.
        rephrased = [row.get("rephrase_prompt") for row in rows]
        arguments = {
            **{name: [row[name] for row in rows] for name in sorted(extra)},
            "prompts": [row["prompt"] for row in rows],
            "target_new": [row["target_new"] for row in rows],
            "rephrase_prompts": rephrased if all(rephrased) else None,
            "locality_inputs": _by_kind([row["locality"] for row in rows]),
            "portability_inputs": _by_kind([row["portability"] for row in rows]),
        }
        return arguments if all(row["subject"] for row in rows) else arguments | {"subject": None}


def _by_kind(probes: list[dict[str, Any]]) -> dict[str, dict[str, list[Any]]] | None:
    """A column for each kind of probe, with None where a case has none."""
    return {
        kind: {
            key: [own.get(kind, {}).get(key) for own in probes]
            for key in ("prompt", "ground_truth")
        }
        for kind in dict.fromkeys(kind for own in probes for kind in own)
    } or None


Cases = PathLike | Iterable[Case | Mapping[str, Any]]


def read_cases(
    source: Cases,
    *,
    limit: int | None = None,
    batch_size: int | None = None,
    skip_invalid: bool = False,
    use_replacement: bool = False,
    check: Callable[[Case], None] = lambda case: None,
) -> CaseSet:
    """Read cases in any format. `check` may refuse a case by raising `InputError`.

    Cases may contradict each other only in different batches. In a public benchmark, which users
    cannot be asked to repair, bad records and contradictions are always skipped.
    """
    if isinstance(source, str | os.PathLike):
        name, records = str(source), read_records(source, COLUMNS)
    else:
        name, records = "cases", as_records(source)
    layout = format_of(records)
    public = is_public(records, layout)
    if isinstance(source, CaseSet):
        public, name = source.public, source.name

    found = CaseSet({}, list(source.skipped) if isinstance(source, CaseSet) else [], public, name)
    numbered = source.cases.items() if isinstance(source, CaseSet) else enumerate(records, 1)
    screen = Screen()
    for position, record in islice(numbered, limit):
        if batch_size and not public and len(found) % batch_size == 0:
            screen = Screen()
        try:
            with naming(record_name(position, _subject_of(record))):
                case = as_meant(layout.parse(record), verbatim=public)
                if use_replacement and isinstance(case, RelationCase):
                    case = case.with_replacement()
                check(case)
            screen.admit(case.request(position))
            found.cases[position] = case
        except InputError as error:
            if not (skip_invalid or public):
                raise InputError(f"{name}: {error}") from error
            found.skipped.append(Skipped(position, str(error)))
    if not found:
        first = f"; {found.skipped[0].reason}" if found.skipped else ""
        raise InputError(f"{name}: no usable case{first}")
    if use_replacement and not _takes_replacements(found):
        raise InputError(f"{name}: use_replacement is for ReEditBench, or cases with other_answer")
    return found


def _takes_replacements(cases: CaseSet) -> bool:
    """A part of ReEditBench does, even if none of its cases has another answer."""
    return any(isinstance(c, RelationCase) and (c.replacement or cases.public) for c in cases)


def _subject_of(record: Any) -> object:
    fields = dict(named_values(record))
    inner = [*named_values(fields.get("step1")), *named_values(fields.get("requested_rewrite"))]
    names = [fields.get("subject"), fields.get("concept"), dict(inner).get("subject")]
    return next((name for name in names if isinstance(name, str) and name), None)


class ReEditBenchDataset(CaseSet):
    """The first `size` records of a file in ReEditBench's format or ours, less the unusable.

    With `use_replacement`, each old prompt is edited towards `step1.answers[0]`.
    """

    def __init__(self, path: PathLike, size: int | None = None, use_replacement: bool = False):
        found = read_cases(path, limit=size, use_replacement=use_replacement)
        super().__init__(found.cases, found.skipped, found.public, found.name)
