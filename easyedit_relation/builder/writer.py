"""Further training prompts for cases, written by a language model."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..data.cases import RelationCase
from ..data.datasets import Case, Cases, CaseSet, read_cases
from ..data.files import PathLike, user_cache
from ..metrics.replies import mentions
from ..metrics.templates import has_subject, is_question
from .speakers import LocalSpeaker, ServerSpeaker

log = logging.getLogger(__name__)

WORDINGS, REPLY_TOKENS, WORKERS = 5, 160, 8
KEY_NAMES = ("WRITER_API_KEY", "OPENAI_API_KEY")
_ORDERS = (
    "Rewrite this statement in {count} different ways, one on each line. Keep the meaning and the "
    'name "{subject}", and end each with "{answer}".\n\nStatement: {prompt} {answer}.',
    'Write {count} different questions about "{subject}", one on each line. Each must ask for just '
    'what this statement says, and have the answer "{answer}".\n\nStatement: {prompt} {answer}.',
)


def add_training_prompts(
    cases: Cases, writer: str, url: str | None = None, cache: PathLike | None = None
) -> CaseSet:
    """The cases, with statements and questions by the model `writer` among their training prompts.

    The writer runs here, or at the OpenAI-compatible server `url`. It is shown only what is to be
    edited, never a probe. Its replies are kept in the folder `cache`, so none is asked for twice.
    """
    found, folder = read_cases(cases, batch_size=1), Path(cache or user_cache() / "replies")
    speaker = (
        ServerSpeaker(writer, folder, url, KEY_NAMES, WORKERS)
        if url
        else LocalSpeaker(writer, folder)
    )
    orders = [order for case in found for own in _orders(case).values() for order in own]
    replies = dict(zip(orders, speaker.ask(orders, REPLY_TOKENS, _has_enough), strict=True))
    texts = {order: reply if isinstance(reply, str) else "" for order, reply in replies.items()}
    written = {position: _extended(case, texts) for position, case in found.cases.items()}
    if barren := [position for position, case in written.items() if case == found.cases[position]]:
        log.warning(
            "%s wrote no usable prompt for %d cases, such as record %d",
            *(writer, len(barren), barren[0]),
        )
    return replace(found, cases=written)


def _orders(case: Case) -> dict[str, list[str]]:
    """What the writer is asked, by the field that its answers go into."""
    request = case.request()
    prompts = {"training_prompts": request.prompt, "old_training_prompts": request.old_prompt}
    details = {"count": WORDINGS, "subject": request.subject, "answer": request.target}
    return {
        field: [order.format(prompt=prompt, **details) for order in _ORDERS]
        for field, prompt in prompts.items()
        if prompt and request.subject
    }


def _has_enough(reply: str) -> bool:
    """A reply that is cut is of use once it has a whole line."""
    return "\n" in reply.strip()


def _extended(case: Case, replies: dict[str, str]) -> Case:
    request = case.request()
    written = {
        field: [
            prompt
            for order in orders
            for prompt in _prompts_in(replies[order], request.subject, request.target)
        ]
        for field, orders in _orders(case).items()
    }
    # What scores a case must stay unseen, and no wording may stand for both of its relations.
    taken = {text.casefold() for text in _texts_in(case.model_dump())}
    if isinstance(case, RelationCase):
        new, old = ({prompt.casefold() for prompt in own} for own in written.values())
        taken |= new & old
    added = {
        field: (*getattr(case, field), *dict.fromkeys(p for p in own if p.casefold() not in taken))
        for field, own in written.items()
    }
    return case.model_copy(update=added)


def _prompts_in(reply: str, subject: str, answer: str) -> Iterator[str]:
    """Its questions, and its statements without their last words if those are the answer."""
    for line in reply.splitlines():
        line = re.sub(r"^\s*(?:\d+[.)]|[-*])\s+", "", line).strip().strip('"')
        stated = re.fullmatch(rf"(.+) {re.escape(answer)}[.!]?", line, re.IGNORECASE)
        prompt = stated[1] if stated else line if line.endswith("?") else ""
        gives_away = len(mentions(prompt, answer)) > len(mentions(subject, answer))
        if has_subject(prompt, subject) and not gives_away and not (stated and is_question(prompt)):
            yield prompt


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | tuple | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(part)
