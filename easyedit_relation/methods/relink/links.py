"""Links: a switch for each claim that holds, which is on where its subject meets its wording."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...engine.prompter import Encoded
from .circuit import Circuit, Examples
from .claims import Claim
from .detectors import Contrast
from .lessons import Lesson

CODE_RIDGE, WORDING_RIDGE = 100.0, 60.0
#: Rewordings: at least so many for each wording, and so many for each claim.
PER_WORDING, PER_CLAIM = 120, 12
#: How much the subject's code and the beacon count beside the wording. The first keeps a link
#: from other tagged subjects, and the two together from all other text.
SUBJECT_WEIGHT, BEACON_WEIGHT = 1.4, 1.5
#: The range of scores over which a link comes on. Being gradual, it leaves doubtful wordings to
#: the model's own sense of what kind of answer they ask for.
RAMP = 0.5
STEPS, LEARNING_RATE = 10, 0.15
#: How many rewordings a link learns to answer, and how many other prompts it learns to let be.
ANSWERED, SPARED = 4, 2


@dataclass(frozen=True)
class _Prompts:
    """One claim's prompts, each with its row among the examples."""

    alike: dict[int, Encoded]
    unlike: dict[int, Encoded]
    #: The claim's prompt with part of its answer: the link must stay on while that is spelt out.
    spelling: list[int]
    #: Its wordings about other names, which have no tag.
    strangers: list[int]

    @property
    def tagged(self) -> list[int]:
        return [*self.alike, *self.unlike, *self.spelling]


def link_wordings(circuit: Circuit, claims: Sequence[Claim], threshold: float) -> None:
    held, site = [claim for claim in claims if claim.holds], circuit.survey.links
    sharing = Counter((claim.wording, claim.rival) for claim in held)
    examples = Examples()
    prompts = [
        _prompts(circuit, claim, claims, sharing[claim.wording, claim.rival], examples)
        for claim in held
    ]
    inputs, one = examples.read(circuit.work, site), site.background.one
    subjects = _subject_scores(circuit, held, prompts, inputs)
    wordings = _wording_scores(circuit, held, prompts, inputs)
    presence = SUBJECT_WEIGHT * (subjects - one)
    presence += BEACON_WEIGHT * (_beacon_score(circuit, prompts, inputs) - one)
    scores = (presence + wordings - threshold * one) / RAMP + one / 2
    switches = circuit.pool.steps(site.layer, scores, one)

    lessons = [
        lesson
        for switch, (claim, own) in enumerate(zip(held, prompts, strict=True))
        for lesson in _lessons(circuit, switch, claim, own, (inputs @ scores[switch]).tolist())
    ]
    owners, start = [claim.subject for claim in held], torch.zeros_like(scores)
    circuit.teach(site, switches, owners, lessons, start, STEPS, LEARNING_RATE)


def _prompts(
    circuit: Circuit, claim: Claim, claims: Sequence[Claim], sharing: int, examples: Examples
) -> _Prompts:
    writer, own, rival = circuit.writer, claim.wording, claim.rival
    count = max(PER_CLAIM, PER_WORDING // sharing)
    alike = [own, *(writer.reword(own, rival) for _ in range(count))]
    unlike = [
        other.wording for other in claims if other.subject == claim.subject and other.wording != own
    ]
    unlike += [writer.unrelated(own) for _ in range(count)]
    unlike += [writer.reword(rival, own) for _ in range(count // 2)] if rival else []
    # A subject of one token is tagged only if something stands before it.
    opened = replace(own, before=f"So. {own.before}")
    on, off = (
        {examples.add(encoded.prompt): encoded for encoded in circuit.tagged(claim, wordings)}
        for wordings in ([*alike, opened], [*unlike, replace(opened, after=", and")])
    )
    first = next(iter(on.values()))
    spelling = [examples.add(first.prompt + first.answer[:n]) for n in range(1, len(first.answer))]
    others = (
        wording.about(writer.name()) for wording in [own] * (count // 8) + alike[: count // 6]
    )
    strangers = [examples.add(circuit.work.prompter.encode(prompt).prompt) for prompt in others]
    return _Prompts(on, off, spelling, strangers)


def _beacon_score(circuit: Circuit, prompts: Sequence[_Prompts], inputs: Tensor) -> Tensor:
    """Weights that score 1 after any tagged subject, and 0 in ordinary text."""
    tagged = inputs[[row for own in prompts for row in own.tagged]]
    # Least squares, in which ordinary text weighs as much as all the examples together.
    moment = circuit.survey.links.background.moment + inputs.T @ inputs / len(inputs)
    weights = torch.linalg.solve(moment.double(), tagged.mean(0).double()).float()
    return weights / (tagged @ weights).mean()


def _subject_scores(
    circuit: Circuit, claims: Sequence[Claim], prompts: Sequence[_Prompts], inputs: Tensor
) -> Tensor:
    """For each claim, weights that score 1 wherever its subject's code has arrived."""
    contrasts: dict[str, Contrast] = defaultdict(lambda: ([], []))
    for claim, own in zip(claims, prompts, strict=True):
        positives, negatives = contrasts[claim.subject]
        positives += own.tagged
        negatives += own.strangers
    found = circuit.survey.tagged.detectors(inputs, list(contrasts.values()), CODE_RIDGE)
    return found[[list(contrasts).index(claim.subject) for claim in claims]]


def _wording_scores(
    circuit: Circuit, claims: Sequence[Claim], prompts: Sequence[_Prompts], inputs: Tensor
) -> Tensor:
    """For each claim, weights that score 1 on its wording, and 0 on others about the subject."""
    background = circuit.survey.tagged
    contrasts: dict[object, Contrast] = defaultdict(lambda: ([], []))
    for claim, own in zip(claims, prompts, strict=True):
        positives, negatives = contrasts[claim.wording, claim.rival]
        positives += [*own.alike, *own.spelling]
        negatives += own.unlike
    found = background.detectors(inputs, list(contrasts.values()), WORDING_RIDGE)
    # The subjects' codes lift all examples alike, so the negatives are brought back to 0.
    centres = torch.stack([inputs[negatives].mean(0) for _, negatives in contrasts.values()])
    floors = (found * centres).sum(1, keepdim=True).clamp_max(0.9)
    found = (found - floors * background.one) / (1 - floors)
    return found[[list(contrasts).index((claim.wording, claim.rival)) for claim in claims]]


def _lessons(
    circuit: Circuit, switch: int, claim: Claim, prompts: _Prompts, levels: list[float]
) -> list[Lesson]:
    bare = circuit.encode(claim)
    lit = [e for row, e in prompts.alike.items() if levels[row] > (0.3 if e == bare else 0.6)]
    closest = sorted(prompts.unlike, key=levels.__getitem__, reverse=True)[:SPARED]
    lessons = [
        Lesson.on(encoded, "say", switch, encoded == bare) for encoded in lit[: 1 + ANSWERED]
    ]
    lessons += [Lesson.on(prompts.unlike[row], "spare", switch) for row in closest]
    # The link stays on after its answer, and should not go on repeating it.
    for encoded in lit[:1]:
        for sequel in ((), circuit.work.prompter.plain(circuit.writer.random.choice(",."))):
            said = replace(encoded, prompt=encoded.prompt + encoded.answer + sequel)
            lessons.append(Lesson.on(said, "keep", switch))
    return lessons
