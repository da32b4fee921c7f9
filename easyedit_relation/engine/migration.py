"""The edits in a result of format version 1, which kept no list of them.

The report has the cases of the last call, and Relink's notes have all its claims. Locate-then-edit
methods noted only their prompts, and the others nothing.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..data.requests import Request
from .edit_log import Edit

_CLAIMS, _PROMPTS = "relink subject: ", "prompts edited at "


def recovered_edits(notes: Mapping[str, Any], folder: Path) -> tuple[list[Edit], list[str]]:
    """The edits that can be checked again, and the prompts of others that are known."""
    try:
        reported = list(_reported(json.loads((folder / "report.json").read_bytes())))
    except (OSError, ValueError, LookupError, TypeError):
        # The edit file is whole without its report.
        reported = []
    latest = {edit.request.prompt for edit in reported}
    claimed = [
        Edit(request, "relink", forgets=True)
        for name, note in notes.items()
        if name.startswith(_CLAIMS)
        for request in _claimed(note["claims"])
        if request.prompt not in latest
    ]
    edits = [*claimed, *reported]
    noted = {prompt for name, note in notes.items() if name.startswith(_PROMPTS) for prompt in note}
    return edits, sorted(noted.difference(*(edit.request.prompts for edit in edits)))


def _reported(report: Mapping[str, Any]) -> Iterator[Edit]:
    method, settings = report["method"], report["settings"]
    for case in report["cases"]:
        if case["status"] not in ("edited", "unlearned", "failed"):
            continue
        request = Request(
            case.get("new_prompt") or case.get("prompt") or case["question"],
            case.get("subject") or "",
            case.get("object") or case.get("target_new") or case["answer"],
            case.get("old_prompt"),
            case.get("replacement"),
            case["position"],
        )
        yield Edit(
            request,
            method,
            forgets=method == "relink" or method.endswith("+fe"),
            passage_tokens=settings.get("passage_tokens"),
            use_chat_template=settings["use_chat_template"],
            took=case["status"] != "failed",
        )


def _claimed(claims: list[dict[str, Any]]) -> Iterator[Request]:
    """A relation edit claimed that its new wording gives the answer, and its rival does not."""

    def prompt(claim: dict[str, Any]) -> str:
        return claim["wording"]["before"] + claim["subject"] + claim["wording"]["after"]

    denied = {(prompt(claim), claim["answer"]) for claim in claims if not claim["holds"]}
    asserted = {prompt(claim): claim for claim in claims if claim["holds"]}
    requests, replaced = [], set()
    for text, claim in asserted.items():
        old = claim["rival"] and prompt(claim | {"wording": claim["rival"]})
        old = old if (old, claim["answer"]) in denied else None
        successor = asserted.get(old or "", {})
        replacement = successor["answer"] if successor.get("rival") == claim["wording"] else None
        if replacement:
            replaced.add(old)
        requests.append(Request(text, claim["subject"], claim["answer"], old, replacement))
    yield from (r for r in requests if r.old_prompt or r.prompt not in replaced)
