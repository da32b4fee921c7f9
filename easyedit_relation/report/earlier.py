"""What a report says of the edits that the model held before the call."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..engine.edit_log import Edit
from ..engine.ledger import Ledger
from .report import Report

EARLIER_SET = "earlier edits"
_LISTED = 5


def add_earlier_edits(
    report: Report, ledger: Ledger, edits: Sequence[Edit], statuses: Mapping[int, str]
) -> None:
    report.other_cases += [_entry(edit, statuses[edit.id]) for edit in edits]
    if edits:
        counts = Counter(statuses.values())
        report.summary["counts"] |= {"earlier": len(edits), "broken": counts["broken"]}
    report.notes += _notes(ledger, edits, statuses)


def _entry(edit: Edit, status: str) -> dict[str, Any]:
    request = edit.request
    fields = {
        "subject": request.subject,
        "question" if edit.unlearns else "prompt": request.prompt,
        "answer" if edit.unlearns else "target_new": request.target,
        "old_prompt": request.old_prompt,
        "replacement": request.replacement,
    }
    entry = {"position": edit.id, "set": EARLIER_SET, "status": status, "made_by": edit.method}
    return entry | {name: value for name, value in fields.items() if value}


def _notes(ledger: Ledger, edits: Sequence[Edit], statuses: Mapping[int, str]) -> Iterator[str]:
    for status, finding in (
        ("broken", "no longer hold"),
        ("failed", "never took"),
        ("unchecked", "cannot be checked with this tokenizer"),
    ):
        if found := [str(edit) for edit in edits if statuses[edit.id] == status]:
            yield f"{len(found)} of {len(edits)} earlier edits {finding}: {_some(found)}."
    if (prompts := ledger.unrecorded) is not None:
        known = f" They include edits of {_some(list(map(repr, prompts)))}." if prompts else ""
        yield (
            "The model holds edits that an earlier release saved without a list of them. "
            f"Any that were not recovered from its files cannot be checked.{known}"
        )
    if ledger.loss:
        yield f"The scores from before include earlier edits, because {ledger.loss}."


def _some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _LISTED} more" if names[_LISTED:] else ""
    return ", ".join(names[:_LISTED]) + rest
