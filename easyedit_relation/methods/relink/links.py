"""Links: for each claim that holds, a switch that its gate turns on, and that writes the answer."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from .circuit import Circuit
from .claims import Claim
from .detectors import Wish
from .evidence import Evidence, Prompts
from .gates import open_gates
from .lessons import Lesson

#: The range of signals over which a link comes on. Being gradual, it leaves doubtful wordings to
#: the model's own sense of what kind of answer they ask for.
RAMP = 0.3
#: How much the beacon counts, which keeps a link further from ordinary text.
BEACON_WEIGHT = 0.3
STEPS, LEARNING_RATE = 8, 0.15
#: How many rewordings a link learns to answer, and how many other prompts it learns to let be.
ANSWERED, SPARED = 4, 2


def link_claims(
    circuit: Circuit, claims: Sequence[Claim], evidence: Evidence, threshold: float, rivalry: float
) -> None:
    site = circuit.survey.links
    ungated = circuit.read(evidence.reader, site)
    signals = open_gates(circuit, claims, evidence, rivalry)
    if not (held := [index for index, claim in enumerate(claims) if claim.holds]):
        return

    inputs = circuit.read(evidence.reader, site)
    # What a gate adds to its claim's own prompt is its relay, as it arrives here.
    firsts = [evidence.prompts[claims[index]].first for index in held]
    examples, wishes = torch.cat([inputs, inputs[firsts] - ungated[firsts]]), []
    for switch, (index, signal) in enumerate(zip(held, signals[:, held].T.tolist(), strict=True)):
        siblings = (evidence.prompts[claim] for claim in evidence.about[claims[index].subject])
        relay = Wish(len(inputs) + switch, signal[firsts[switch]], 1)
        wishes.append([relay, *(Wish(r, signal[r], 0.05) for own in siblings for r in own.tagged)])
    fitted = site.including(inputs)
    readers, one = fitted.tagged.regressions(examples, wishes), fitted.one
    absence = one - site.presence(inputs[evidence.tagged_rows])
    scores = readers - BEACON_WEIGHT * absence - threshold * one
    scores = scores / RAMP + one / 2

    levels = (scores @ inputs.T).tolist()
    lessons = [
        lesson
        for switch, claim in enumerate(claims[index] for index in held)
        for lesson in _lessons(circuit, switch, claim, evidence.prompts[claim], levels[switch])
    ]
    links = circuit.pool.steps(site.layer, scores, one)
    circuit.own(links, [claims[index].subject for index in held] * 2)
    circuit.teach(site, links, lessons, torch.zeros_like(scores), STEPS, LEARNING_RATE)


def _lessons(
    circuit: Circuit, switch: int, claim: Claim, prompts: Prompts, levels: list[float]
) -> list[Lesson]:
    bare = circuit.encode(claim)
    lit = [e for row, e in prompts.alike.items() if levels[row] > (0.3 if e == bare else 0.6)]
    closest = sorted(prompts.unlike, key=levels.__getitem__, reverse=True)[:SPARED]
    lessons = [
        Lesson.on(encoded, "say", switch, encoded == bare) for encoded in lit[: 1 + ANSWERED]
    ]
    lessons += [
        Lesson.on(prompts.unlike[row], "spare", switch) for row in closest if levels[row] > 0
    ]
    # A link may stay on after its answer, and should not go on repeating it.
    for encoded in lit[:1]:
        for sequel in ((), circuit.work.prompter.plain(",")[-1:]):
            said = replace(encoded, prompt=encoded.prompt + encoded.answer + sequel)
            lessons.append(Lesson.on(said, "keep", switch))
    return lessons
