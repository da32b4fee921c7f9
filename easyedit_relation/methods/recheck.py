"""Checking again the edits that a model holds, whichever method made them."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Literal

from ..data.errors import InputError
from ..engine.edit_log import Edit
from ..engine.ledger import Batch, Ledger
from ..engine.readers import likelihoods
from ..engine.workspace import Workspace
from .hparams import HyperParams

#: An edit is "broken" if it took when it was made, and "failed" if it never did.
Status = Literal["held", "broken", "failed", "unchecked"]

#: After a batch, so many earlier edits are checked for each new one, and at least so many.
CHECKS_PER_EDIT, MIN_CHECKS = 2, 64


class _Forgetting(HyperParams):
    forgets = True


def recheck(work: Workspace, edits: Sequence[Edit]) -> dict[int, Status]:
    """Each edit's status by its id. It is asked as it was made, with or without a chat template."""
    groups = defaultdict(list)
    for edit in edits:
        groups[edit.use_chat_template, edit.forgets, edit.unlearns].append(edit)
    statuses: dict[int, Status] = {edit.id: "unchecked" for edit in edits}
    for (chat, forgets, unlearns), group in groups.items():
        prompter = copy(work.prompter)
        prompter.use_chat_template = prompter.use_chat_template if chat is None else chat
        own = replace(work, prompter=prompter)
        askable = [edit for edit in group if _can_ask(own, edit)]
        if askable:
            wrong = _recited(own, askable) if unlearns else _unfulfilled(own, askable, forgets)
            for edit in askable:
                fault: Status = "broken" if edit.took else "failed"
                statuses[edit.id] = fault if edit.id in wrong else "held"
    return statuses


def recheck_some(work: Workspace, batch: Batch) -> list[Edit]:
    """Check the earlier edits that are due, as a batch ends, and return those newly broken."""
    ledger, log = work.ledger, work.ledger.log.extended(batch.edits)
    earlier = {id: edit for id, edit in log.held.items() if id <= len(ledger.log.made)}
    due = _due(ledger, list(earlier.values()), batch.edits)
    statuses = recheck(work, due)
    known = {edit.id for edit in ledger.batches[-1].broken} if ledger.batches else set()
    broken = known - statuses.keys() | {id for id in statuses if statuses[id] == "broken"}
    batch.broken = [earlier[id] for id in sorted(broken & earlier.keys())]
    batch.rechecked = [edit.id for edit in due]
    return [edit for edit in batch.broken if edit.id not in known]


def _due(ledger: Ledger, earlier: list[Edit], new: Sequence[Edit]) -> list[Edit]:
    """All, when a method joins others. Otherwise a bounded number, which take turns.

    Edits of the same subjects are the likeliest to break, so they do not wait for their turn.
    """
    if new[0].method not in {edit.method for edit in earlier}:
        return earlier
    count = max(MIN_CHECKS, CHECKS_PER_EDIT * len(new))
    last = next((id for batch in ledger.batches[-1:] for id in batch.rechecked[-1:]), 0)
    in_turn = sorted(earlier, key=lambda edit: edit.id <= last)[:count]
    subjects = {edit.request.subject for edit in new} - {""}
    related = [edit for edit in earlier if edit.request.subject in subjects][-count:]
    return [edit for edit in related if edit not in in_turn] + in_turn


def _can_ask(work: Workspace, edit: Edit) -> bool:
    """The tokenizer may not be the one that the edit was made with."""
    if work.prompter.use_chat_template and not work.prompter.tokenizer.chat_template:
        return False
    try:
        for prompt, answer, _ in edit.statements:
            if prompt:
                work.prompter.encode(prompt, answer=answer)
    except InputError:
        return False
    return True


def _unfulfilled(work: Workspace, edits: Sequence[Edit], forgets: bool) -> set[int]:
    requests = [replace(edit.request, position=edit.id) for edit in edits]
    judge = _Forgetting() if forgets else HyperParams()
    return {request.position for request in judge.failures(work, requests)}


def _recited(work: Workspace, edits: Sequence[Edit]) -> set[int]:
    """The unlearned samples of which the model gives a passage word for word."""
    pieces = [
        (edit.id, pair)
        for edit in edits
        for pair in work.prompter.passages(
            edit.request.prompt, edit.request.target, edit.passage_tokens or 0
        )
    ]
    rated = likelihoods(work.network, [pair for _, pair in pieces])
    return {id for (id, _), one in zip(pieces, rated, strict=True) if all(one.is_greedy)}
