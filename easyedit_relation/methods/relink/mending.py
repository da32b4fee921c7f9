"""Mending: for a claim that still fails, a neuron for each token that knows just that text."""

from collections.abc import Sequence

import torch

from ...engine.answers import Question, ask
from .circuit import Circuit, Examples
from .claims import Claim
from .lessons import Kind, Lesson

RIDGE = 20.0
THRESHOLD = 0.8
STRANGERS, ASIDES = 16, 4
LEARNING_RATE = 0.15


def failing(circuit: Circuit, claims: Sequence[Claim]) -> list[Claim]:
    questions = [Question(claim.prompt, claim.answer) for claim in claims]
    replies = ask(circuit.work.network, circuit.work.prompter, questions)
    return [c for c, reply in zip(claims, replies, strict=True) if reply.says_answer != c.holds]


def mend(circuit: Circuit, failed: Sequence[Claim], claims: Sequence[Claim]) -> None:
    prompter, writer, site = circuit.work.prompter, circuit.writer, circuit.survey.links
    examples, contrasts, owners = Examples(), [], []
    lessons: list[Lesson] = []
    for claim in failed:
        others = [
            c.prompt for c in claims if claim.subject == c.subject or claim.wording == c.wording
        ]
        others += [claim.wording.about(writer.name()) for _ in range(STRANGERS)]
        others += [writer.aside(claim.wording).about(claim.subject) for _ in range(ASIDES)]
        prompts = [prompter.encode(prompt).prompt for prompt in others]
        own = circuit.encode(claim)
        # With a full stop, in case the model gives the answer as the start of a longer word.
        answer = own.answer + prompter.plain(".")[-1:] if claim.holds else own.answer[:1]
        kind: Kind = "say" if claim.holds else "forget"
        for length, token in enumerate(answer):
            tokens = own.prompt + answer[:length]
            row, rivals = examples.add(tokens), (examples.add(p + answer[:length]) for p in prompts)
            contrasts.append(([row], [rival for rival in rivals if rival != row]))
            lessons.append(
                Lesson(kind, len(lessons), tokens, len(own.prompt) - 1, (token,), required=True)
            )
            owners.append(claim.subject)

    inputs = circuit.read(examples.reader(circuit.work), site)
    scores, one = site.tagged.detectors(inputs, contrasts, RIDGE), site.one_on(inputs)
    switches = circuit.pool.ramps(site.layer, (scores - THRESHOLD * one) / (1 - THRESHOLD), one)
    circuit.own(switches, owners)
    circuit.teach(site, switches, lessons, torch.zeros_like(scores), 0, LEARNING_RATE)
