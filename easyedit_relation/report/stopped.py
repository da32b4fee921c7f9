"""What a report says of a run that ended before its last case."""

from collections import Counter
from dataclasses import replace

from ..data.datasets import CaseSet
from .report import Report, case_entries


def add_unmade_cases(
    report: Report, cases: CaseSet, done: int, batch_size: int, cause: str
) -> None:
    """To a report on the first `done` cases, add the batch that was undone and those after it."""
    left = list(cases.cases)[done:]
    statuses = dict.fromkeys(left, "untried") | dict.fromkeys(left[:batch_size], "undone")
    entries = case_entries(replace(cases.only(left), skipped=[]), statuses, set())
    report.cases = sorted([*report.cases, *entries], key=lambda entry: entry["position"])
    report.summary["counts"]["cases"] += len(left)
    report.summary["counts"] |= Counter(statuses.values())
    report.stopped = cause
    report.notes.append(f"The run stopped after {done} of {len(cases)} cases: {cause}.")
