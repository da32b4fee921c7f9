"""Mending: for a claim that still fails, a switch that knows just its own prompt."""

from collections.abc import Sequence

import torch

from ...engine.answers import Question, ask
from .circuit import Circuit, Examples
from .claims import Claim
from .lessons import Kind, Lesson

RIDGE = 20.0
#: The scores at which such a switch starts to come on, and is fully on.
OFF, ON = 0.7, 0.95
STRANGERS, ASIDES = 16, 4
LEARNING_RATE = 0.15


def failing(circuit: Circuit, claims: Sequence[Claim]) -> list[Claim]:
    questions = [Question(claim.prompt, claim.answer) for claim in claims]
    replies = ask(circuit.work.network, circuit.work.prompter, questions)
    return [c for c, reply in zip(claims, replies, strict=True) if reply.says_answer != c.holds]


def mend(circuit: Circuit, failed: Sequence[Claim], claims: Sequence[Claim]) -> None:
    prompter, writer, site = circuit.work.prompter, circuit.writer, circuit.survey.links
    examples, contrasts, lessons = Examples(), [], []
    for switch, claim in enumerate(failed):
        own = circuit.encode(claim)
        # With a full stop, in case the model gives the answer as the start of a longer word.
        answer = own.answer + prompter.plain(".")[-1:]
        on = [
            examples.add(own.prompt + answer[:n]) for n in range(len(answer) if claim.holds else 1)
        ]
        others = [
            c.prompt for c in claims if claim.subject == c.subject or claim.wording == c.wording
        ]
        others += [claim.wording.about(writer.name()) for _ in range(STRANGERS)]
        others += [writer.unrelated(claim.wording).about(claim.subject) for _ in range(ASIDES)]
        rows = (examples.add(prompter.encode(prompt).prompt) for prompt in others)
        contrasts.append((on, [row for row in rows if row not in on]))
        kind: Kind = "say" if claim.holds else "forget"
        lessons.append(Lesson(kind, switch, own.prompt, len(own.prompt) - 1, answer, required=True))

    scores = circuit.survey.tagged.detectors(examples.read(circuit.work, site), contrasts, RIDGE)
    one = site.background.one
    switches = circuit.pool.steps(site.layer, (scores - OFF * one) / (ON - OFF), one)
    owners, start = [claim.subject for claim in failed], torch.zeros_like(scores)
    circuit.teach(site, switches, owners, lessons, start, 0, LEARNING_RATE)
