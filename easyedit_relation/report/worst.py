"""What a reader should see first: earlier edits that broke, and the worst replies in use."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from ..metrics.in_use import APPEARS, MEASURES, STAYS, STAYS_AWAY, STOPS
from ..metrics.replies import loops

if TYPE_CHECKING:
    from .report import Report

#: Harm to what was right is worse than an edit that does not show.
_GRAVITY = (STAYS, STAYS_AWAY, STOPS, APPEARS)


@dataclass(frozen=True)
class WrongReply:
    position: int
    #: "loops" for a reply that has begun to loop, whatever it was asked for.
    measure: str
    prompt: str
    before: str
    after: str


def broken_edits(report: "Report") -> list[list[str]]:
    """Each one's number, method, prompt and target; of one unlearned, its question and answer."""
    return [
        [
            str(edit["position"]),
            edit["made_by"],
            shorten(edit.get("prompt") or edit.get("question", ""), 160),
            shorten(edit.get("target_new") or edit["answer"], 160),
        ]
        for edit in report.broken
    ]


def worst_replies(cases: Iterable[Mapping[str, Any]]) -> list[WrongReply]:
    """From a report's cases. The measures take turns, so that the first few show each fault."""
    turns: Counter[str] = Counter()

    def rank(reply: WrongReply) -> tuple[int, int]:
        turns[reply.measure] += 1
        expected = MEASURES.get(reply.measure)
        return turns[reply.measure], _GRAVITY.index(expected) if expected else -1

    return sorted((reply for case in cases for reply in wrong_replies(case)), key=rank)


def wrong_replies(case: Mapping[str, Any]) -> Iterator[WrongReply]:
    if not ("before" in case and "after" in case):
        return
    said, scores = case["after"]["said"], case["after"]["scores"]
    for measure in filter(said.__contains__, MEASURES):
        earlier = {each["prompt"]: each["said"] for each in case["before"]["said"].get(measure, ())}
        for reply, value in zip(said[measure], scores[measure], strict=True):
            prompt, after = reply["prompt"], reply["said"]
            if prompt not in earlier:
                continue
            if loops(after) and not loops(earlier[prompt]):
                yield WrongReply(case["position"], "loops", prompt, earlier[prompt], after)
            elif value is not None and value != MEASURES[measure].after:
                yield WrongReply(case["position"], measure, prompt, earlier[prompt], after)
