"""Tags: a neuron for each subject, which writes the beacon and a code, and erases old objects."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import torch

from .beacon import CODE_SHARE
from .circuit import Circuit, Examples
from .claims import Claim
from .detectors import Contrast
from .lessons import Kind, Lesson
from .wordings import Wording

RIDGE = 200.0
STEPS, LEARNING_RATE = 6, 0.04
#: How many rewordings and unrelated prompts a tag learns from, for each claim.
REWORDINGS, UNRELATED = 2, 2
MAX_NAMESAKES = 6


def tag_subjects(
    circuit: Circuit, claims: Sequence[Claim], known_subjects: Collection[str], threshold: float
) -> None:
    site, beacon = circuit.survey.tags, circuit.survey.beacon
    by_subject, by_word = defaultdict(list), defaultdict(set)
    for claim in claims:
        by_subject[claim.subject].append(claim)
    for subject in {*known_subjects, *by_subject}:
        for word in subject.split():
            by_word[word].add(subject)

    examples, contrasts = Examples(), []
    for subject, own in by_subject.items():
        words = set(subject.split())
        others = {other for word in words for other in by_word[word]} - {subject}
        namesakes = sorted(others, key=lambda other: (len(words ^ set(other.split())), other))
        contrasts.append(_contrast(circuit, own, namesakes[:MAX_NAMESAKES], examples))
    scores = site.background.detectors(examples.read(circuit.work, site), contrasts, RIDGE)
    one = site.background.one
    switches = circuit.pool.ramps(site.layer, (scores - threshold * one) / (1 - threshold), one)

    lessons = [
        lesson
        for switch, own in enumerate(by_subject.values())
        for lesson in _lessons(circuit, switch, own)
    ]
    generator = torch.Generator().manual_seed(circuit.writer.random.getrandbits(32))
    codes = torch.randn(scores.shape, generator=generator).to(scores)
    start = beacon + CODE_SHARE * beacon.square().mean().sqrt() * codes
    circuit.teach(site, switches, list(by_subject), lessons, start, STEPS, LEARNING_RATE)


def _contrast(
    circuit: Circuit, claims: Sequence[Claim], namesakes: Sequence[str], examples: Examples
) -> Contrast:
    """The subject in several contexts, against names that share its start or its end."""
    prompter, writer, claim = circuit.work.prompter, circuit.writer, claims[0]
    wordings = [
        *(each.wording for each in claims),
        Wording("", ""),
        Wording("The ", ""),
        *(writer.reword(claim.wording) for _ in range(3)),
        *(writer.unrelated(claim.wording) for _ in range(4)),
    ]
    contexts = circuit.tagged(claim, wordings)
    on = sorted({examples.add(encoded.up_to("subject_last")) for encoded in contexts})

    last_word = len(prompter.plain(" " + claim.subject.split()[-1]))
    lookalikes = [
        prompter.encode(claim.wording.about(name), name).up_to("subject_last") for name in namesakes
    ]
    for encoded in writer.random.choices(contexts, k=3):
        lead, own = encoded.prompt[: encoded.subject.start], encoded.up_to("subject_last")
        other = prompter.plain(" " * bool(lead) + writer.name())
        lookalikes += [lead + other, own[:-1] + prompter.plain(" " + writer.name())[-1:]]
        endings = (own[-n:] for n in (1, last_word) if n < len(encoded.subject))
        lookalikes += [lead + other[:2] + ending for ending in endings]
    return on, [row for row in map(examples.add, lookalikes) if row not in on]


def _lessons(circuit: Circuit, switch: int, claims: Sequence[Claim]) -> list[Lesson]:
    writer = circuit.writer

    def about(claim: Claim, kind: Kind, wordings: list[Wording], required: bool) -> list[Lesson]:
        return [Lesson.on(e, kind, switch, required) for e in circuit.tagged(claim, wordings)]

    lessons = []
    for claim in (claim for claim in claims if not claim.holds):
        others = [writer.reword(claim.wording, claim.rival) for _ in range(REWORDINGS)]
        others += [writer.unrelated(claim.wording) for _ in range(UNRELATED)]
        lessons += about(claim, "forget", [claim.wording], True) + about(
            claim, "forget", others, False
        )
    unrelated = [writer.unrelated(claims[0].wording) for _ in range(UNRELATED)]
    return lessons or about(claims[0], "keep", unrelated, False)
