"""The demo's questions, and a model's whole replies to them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table

from ..data.cases import RelationCase
from ..data.datasets import Case
from ..engine.answers import ask
from ..metrics.asking import as_used, whole_reply
from ..report.terminal import plain

if TYPE_CHECKING:
    from ..editor import RelationEditor

UNEDITED_QUESTION = "What is the capital of Spain?"


def topics_of(cases: Iterable[Case]) -> dict[str, str]:
    """What each question is about."""
    topics: dict[str, str] = {}
    for case in cases:
        if isinstance(case, RelationCase):
            topics |= dict.fromkeys(case.new_questions, f"now {case.object}")
            topics |= dict.fromkeys(case.old_questions, f"no longer {case.object}")
        else:
            topics |= dict.fromkeys(case.questions, f"now {case.target_new}")
    return topics | {UNEDITED_QUESTION: "not edited"}


def replies_to(questions: Iterable[str], editor: "RelationEditor") -> list[str]:
    with editor.workspace() as work:
        prompter = as_used(work.prompter)
        asked = [whole_reply(prompter, question) for question in questions]
        return [reply.text for reply in ask(work.network, prompter, asked)]


def side_by_side(topics: dict[str, str], before: list[str], after: list[str]) -> Table:
    table = Table("edit", "question", "before", "after", box=box.HORIZONTALS, show_lines=True)
    for row in zip(topics.values(), topics, before, after, strict=True):
        table.add_row(*map(plain, row))
    return table
