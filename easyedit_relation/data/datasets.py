"""A set of relation cases, read from a file or given in Python, and checked as a whole."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from .cases import RelationCase, Skipped
from .errors import InputError
from .files import PathLike, read_records
from .reeditbench import is_reeditbench, parse_reeditbench
from .requests import Request, Screen, naming, record_name


@dataclass
class CaseSet:
    #: The usable cases, by their position in the input, from 1.
    cases: dict[int, RelationCase] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[RelationCase]:
        return iter(self.cases.values())

    def __getitem__(self, index: int) -> RelationCase:
        return list(self)[index]

    def requests(self) -> list[Request]:
        return [case.request(position) for position, case in self.cases.items()]

    def host_requests(self) -> list[dict[str, Any]]:
        """The argument of EasyEdit's `edit_requests`."""
        return [case.host_request() for case in self]

    def edit_arguments(self) -> dict[str, Any]:
        """The keyword arguments of EasyEdit's `edit` and `batch_edit`."""
        rows = self.host_requests()
        columns = {name: [row.get(name) for row in rows] for name in rows[0]}
        probes = [row["locality"].get("neighborhood", {}) for row in rows]
        neighbourhood = {key: [p.get(key) for p in probes] for key in ("prompt", "ground_truth")}
        arguments = {
            name: column for name, column in columns.items() if name in RelationCase.model_fields
        }
        # The host takes a paraphrase for every prompt or for none.
        rephrased = [row.get("rephrase_prompt") for row in rows]
        return {
            **arguments,
            "prompts": columns["prompt"],
            "target_new": columns["target_new"],
            "rephrase_prompts": rephrased if all(rephrased) else None,
            "locality_inputs": {"neighborhood": neighbourhood},
        }


Cases = PathLike | Iterable[RelationCase | Mapping[str, Any]]


def read_cases(
    source: Cases,
    *,
    limit: int | None = None,
    batch_size: int | None = None,
    skip_invalid: bool = False,
    use_replacement: bool = False,
    check: Callable[[RelationCase], None] = lambda case: None,
) -> CaseSet:
    """Read cases in either format. `check` may refuse a case by raising `InputError`.

    Cases may contradict each other only in different batches. Bad records of a ReEditBench
    file are always skipped, because users cannot be asked to repair a public benchmark.
    """
    if isinstance(source, str | os.PathLike):
        name, records = str(source), read_records(source)
    else:
        name, records = "cases", list(source)
    public = any(map(is_reeditbench, records))

    found = CaseSet(skipped=list(source.skipped) if isinstance(source, CaseSet) else [])
    numbered = source.cases.items() if isinstance(source, CaseSet) else enumerate(records, 1)
    screen = Screen()
    for position, record in islice(numbered, limit):
        if batch_size and len(found) % batch_size == 0:
            screen = Screen()
        try:
            with naming(record_name(position, _subject_of(record))):
                if public:
                    case = parse_reeditbench(record, use_replacement)
                else:
                    case = RelationCase.model_validate(record)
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
    return found


def _subject_of(record: Any) -> object:
    if isinstance(record, Mapping):
        return record.get("subject") or _subject_of(record.get("step1"))
    return getattr(record, "subject", None)


class ReEditBenchDataset(CaseSet):
    """The first `size` records of a file in ReEditBench's format or ours, less the unusable.

    With `use_replacement`, each old prompt is edited towards `step1.answers[0]`.
    """

    def __init__(self, path: PathLike, size: int | None = None, use_replacement: bool = False):
        found = read_cases(path, limit=size, use_replacement=use_replacement)
        super().__init__(found.cases, found.skipped)
