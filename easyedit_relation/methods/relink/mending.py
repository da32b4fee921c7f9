"""Mending: where a claim still fails, each wrong token gets a neuron that knows just that text."""

from collections.abc import Iterator, Sequence

import torch

from ...engine.answers import Question, ask
from ...engine.readers import likelihoods
from ...engine.tree import Tokens
from .circuit import Circuit, Examples
from .claims import Claim
from .lessons import Kind, Lesson

RIDGE = 20.0
THRESHOLD = 0.8
STRANGERS, ASIDES, PEERS = 16, 4, 24
LEARNING_RATE = 0.15


def failing(circuit: Circuit, claims: Sequence[Claim]) -> list[Claim]:
    questions = [Question(claim.prompt, claim.answer) for claim in claims]
    replies = ask(circuit.work.network, circuit.work.prompter, questions)
    return [c for c, reply in zip(claims, replies, strict=True) if reply.says_answer != c.holds]


def mend(circuit: Circuit, failed: Sequence[Claim], claims: Sequence[Claim]) -> None:
    """Claims are mended in order while the layer has room. The rest stay as they are."""
    prompter, writer, site = circuit.work.prompter, circuit.writer, circuit.survey.links
    examples, contrasts, owners = Examples(), [], []
    lessons: list[Lesson] = []
    for claim, (answer, places) in zip(failed, _slips(circuit, failed), strict=True):
        if len(lessons) + len(places) > circuit.pool.room(site.layer):
            continue
        others = [c.prompt for c in claims if claim.subject == c.subject]
        others += [c.prompt for c in claims if claim.wording == c.wording][-PEERS:]
        others += [claim.wording.about(writer.name()) for _ in range(STRANGERS)]
        others += [writer.aside(claim.wording).about(claim.subject) for _ in range(ASIDES)]
        prompts = [prompter.encode(prompt).prompt for prompt in others]
        own = circuit.encode(claim)
        kind: Kind = "say" if claim.holds else "forget"
        for length in places:
            tokens = own.prompt + answer[:length]
            row, rivals = examples.add(tokens), (examples.add(p + answer[:length]) for p in prompts)
            contrasts.append(([row], [rival for rival in rivals if rival != row]))
            lessons.append(
                Lesson(
                    kind,
                    len(lessons),
                    tokens,
                    len(own.prompt) - 1,
                    (answer[length],),
                    required=True,
                )
            )
            owners.append(claim.subject)
    if not lessons:
        return

    inputs = circuit.read(examples.reader(circuit.work), site)
    site = site.including(inputs)
    scores, one = site.tagged.detectors(inputs, contrasts, RIDGE), site.one
    switches = circuit.pool.ramps(site.layer, (scores - THRESHOLD * one) / (1 - THRESHOLD), one)
    circuit.own(switches, owners)
    circuit.teach(site, switches, lessons, torch.zeros_like(scores), 0, LEARNING_RATE)


def _slips(circuit: Circuit, failed: Sequence[Claim]) -> Iterator[tuple[Tokens, list[int]]]:
    """Each claim's answer, and the places in it where the model goes wrong."""
    prompter, encoded = circuit.work.prompter, list(map(circuit.encode, failed))
    # With a full stop, in case the model gives the answer as the start of a longer word.
    pairs = [(own.prompt, own.answer + prompter.plain(".")[-1:]) for own in encoded]
    for claim, rated in zip(failed, likelihoods(circuit.work.network, pairs), strict=True):
        *spelt, _ = rated.is_greedy
        wrong = [place for place, right in enumerate(spelt) if not right]
        if not wrong or prompter.decode(rated.likeliest[-1:])[:1].isalnum():
            wrong.append(len(spelt))
        yield rated.answer, wrong if claim.holds else [0]
