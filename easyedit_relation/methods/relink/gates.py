"""Gates: for each claim, a signal that is its wording's score in text about its subject, else 0.

A neuron that adds the subject's score to the wording's would let the noise of either decide.
So a gate is two, relu(z + w) - relu(z), which is exactly w wherever z finds the subject.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .circuit import Circuit
from .claims import Claim
from .evidence import Evidence
from .lessons import Lesson

#: A gate is wholly open from this score of its subject on, and shuts so steeply below.
OPEN_FROM, STEEPNESS = 0.62, 7.0
#: How much the beacon counts, which keeps a gate shut in text that is unlike any surveyed.
BEACON_WEIGHT = 0.25
#: An eraser is so far on in all text about its subject.
ERASER_REST = 0.75
#: Sizes and rates are relative to the hidden state.
RELAY_SIZE, ERASER_SIZE = 0.6, 0.5
ERASER_STEPS, ERASER_RATE, REWORDINGS = 4, 0.04, 3


def open_gates(
    circuit: Circuit, claims: Sequence[Claim], evidence: Evidence, rivalry: float
) -> Tensor:
    """A denial's gate lowers its answer. Any other writes a random relay, for its link to read.

    Gives each claim's signal on each of the evidence's examples.
    """
    site, one = circuit.survey.gates, circuit.survey.gates.including(evidence.inputs).one
    subjects = list(dict.fromkeys(claim.subject for claim in claims))
    absence = one - site.presence(evidence.inputs[evidence.tagged_rows])
    presence = STEEPNESS * (evidence.subjects(subjects) - BEACON_WEIGHT * absence - OPEN_FROM * one)
    wordings = evidence.wordings()
    signals = torch.stack(
        [_signal(claim, evidence.about[claim.subject], wordings, one, rivalry) for claim in claims]
    )
    owners = [subjects.index(claim.subject) for claim in claims]
    gates = circuit.pool.gates(site.layer, presence, signals, owners, one)
    circuit.own(gates, [*subjects, *(claim.subject for claim in claims)])

    network = circuit.work.network
    head = network.head.weight
    against = head.mean(0) - head[[circuit.encode(claim).answer[0] for claim in claims]]
    against = against.to(signals)
    against /= against.square().mean(1, keepdim=True).sqrt()
    holds = torch.tensor([[claim.holds] for claim in claims], device=signals.device)
    outputs = torch.where(holds, RELAY_SIZE * circuit.noise(len(claims)), ERASER_SIZE * against)
    lessons = [
        Lesson.on(encoded, "forget", switch, encoded == circuit.encode(claim))
        for switch, claim in enumerate(claims)
        if not claim.holds
        for encoded in list(evidence.prompts[claim].alike.values())[: 1 + REWORDINGS]
    ]
    circuit.teach(site, gates, lessons, site.scale * outputs, ERASER_STEPS, ERASER_RATE)
    opening = evidence.inputs @ presence[owners].T
    return (opening + evidence.inputs @ signals.T).relu() - opening.relu()


def _signal(
    claim: Claim, siblings: list[Claim], wordings: dict[Claim, Tensor], one: Tensor, rivalry: float
) -> Tensor:
    own = wordings[claim]
    if not claim.holds:
        return (1 - ERASER_REST) * own + ERASER_REST * one
    rival = next((other for other in siblings if other.wording == claim.rival), None)
    return own - rivalry * wordings[rival] if rival else own
