"""Relink's settings, and the course of one batch."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ...data.requests import Request
from ...engine.network import Network
from ...engine.readers import LayerReader
from ...engine.workspace import Workspace
from ..apply import apply_to_model
from ..hparams import Fraction, HyperParams
from .circuit import Circuit
from .claims import Claim, claims_of, standing
from .evidence import Evidence
from .links import link_claims
from .mending import failing, mend
from .neurons import NeuronPool, input_modules
from .survey import Site, Survey, lexicon_of, survey_of
from .tags import tag_subjects
from .wordings import Writer

apply_relink_to_model = apply_to_model

#: A layer gives this share of its neurons before other layers are used.
COMFORTABLE_SHARE = 0.45
GATE_LAYERS = 3
#: So many of the earlier claims stand for them all.
EARLIER_CLAIMS = 300
#: Later pruning can tip an earlier answer, so for each new claim so many others are checked.
RECHECKED = 12
#: At most so many subjects are fitted together.
SUBJECTS_AT_ONCE = 100
_NOTE = "relink subject: "


@dataclass(kw_only=True)
class RelinkHyperParams(HyperParams):
    name = "Relink"
    forgets = True

    alg_name: str = "Relink"
    beacon_size: PositiveFloat = 1.0
    subject_threshold: Annotated[float, Field(gt=0, lt=1)] = 0.59
    wording_threshold: Fraction = 0.31
    rivalry: NonNegativeFloat = 0.5
    num_steps: PositiveInt = 24
    kl_factor: NonNegativeFloat = 1.0
    mending_rounds: NonNegativeInt = 2

    def layers_of(self, network: Network) -> list[int]:
        """The tags' layer, and then those of the gates. Each gate's link is one layer up."""
        tags, *gates = self.layers or [max(0, min(network.depth * 3 // 8, network.depth - 3))]
        lowest = min(tags + max(2, network.depth // 5), network.depth - 2)
        gates = gates or list(range(max(lowest, tags + 1), network.depth - 1, 2))[:GATE_LAYERS]
        network.check_layers("layers, with links above them", [max(gates or [tags + 1]) + 1])
        return [tags, *gates]

    def prepare(self, work: Workspace) -> None:
        self._survey(work, self.layers_of(work.network)[1])

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        pool = NeuronPool(work, self.statistics(work))
        by_subject, fresh = defaultdict(list), work.recording.batch.notes
        for request in requests:
            for claim in claims_of(request):
                by_subject[claim.subject].append(claim)

        # A subject that was edited before is made anew, with all that still stands about it.
        for subject, claims in by_subject.items():
            note = work.ledger.notes.get(_NOTE + subject, {"claims": [], "neurons": []})
            by_subject[subject] = standing([*map(Claim.from_json, note["claims"]), *claims])
            pool.release(note["neurons"])
            fresh[_NOTE + subject] = {
                "claims": list(map(asdict, by_subject[subject])),
                "neurons": [],
            }

        notes, subjects = work.ledger.notes, list(by_subject)
        known = [name.removeprefix(_NOTE) for name in notes if name.startswith(_NOTE)]
        made = [
            Claim.from_json(claim)
            for subject in known
            if subject not in by_subject
            for claim in notes[_NOTE + subject]["claims"]
        ]
        for start in range(0, len(subjects), SUBJECTS_AT_ONCE):
            claims = [c for s in subjects[start : start + SUBJECTS_AT_ONCE] for c in by_subject[s]]
            for subject, neurons in self._build(work, pool, claims, made, known + subjects).items():
                note = fresh.get(_NOTE + subject) or notes[_NOTE + subject]
                fresh[_NOTE + subject] = note | {"neurons": [*note["neurons"], *neurons]}
            made += claims

    def _build(
        self,
        work: Workspace,
        pool: NeuronPool,
        claims: list[Claim],
        made: list[Claim],
        known_subjects: list[str],
    ) -> dict[str, list[tuple[int, int]]]:
        """Make the claims come true, and say which further neurons each subject now has."""
        survey = _beside(work, self._survey(work, self._roomiest(work, pool)), made)
        lexicon = lexicon_of(self.statistics(work))
        words = [word for claim in claims for word in claim.wording.content]
        lexicon.look_up(words, work.prompter, work.network.model.get_input_embeddings().weight)
        # Seeded by the subjects too, so that those of different batches get different codes.
        writer = Writer(lexicon, f"{self.seed} {sorted({claim.subject for claim in claims})}")
        circuit = Circuit(
            work, survey, pool, writer, self.num_steps, self.kl_factor, self.precision
        )

        evidence = Evidence(circuit, claims)
        tag_subjects(circuit, claims, known_subjects, self.subject_threshold)
        evidence.read_tagged()
        link_claims(circuit, claims, evidence, self.wording_threshold, self.rivalry)
        doubtful = claims + writer.random.sample(made, min(len(made), RECHECKED * len(claims)))
        for _ in range(self.mending_rounds):
            if not (failed := failing(circuit, doubtful)):
                break
            mend(circuit, failed, made + claims)
            doubtful = list(dict.fromkeys(claims + failed))
        return circuit.neurons

    def _roomiest(self, work: Workspace, pool: NeuronPool) -> int:
        """The gates' layer. They fill upwards, because what is made above spoils nothing below."""

        def crowding(layer: int) -> float:
            used = max(pool.in_use(layer), pool.in_use(layer + 1))
            return max(used, COMFORTABLE_SHARE * work.network.key_size)

        return min(self.layers_of(work.network)[1:], key=crowding)

    def _survey(self, work: Workspace, gates: int) -> Survey:
        statistics, (tags, lowest, *_) = self.statistics(work), self.layers_of(work.network)
        first = None if gates == lowest else self._survey(work, lowest)
        statistics.spectra([tags, gates, gates + 1])
        return survey_of(statistics, [tags, gates, gates + 1], self.beacon_size, first)


def _beside(work: Workspace, survey: Survey, made: Sequence[Claim]) -> Survey:
    """Where an earlier link is on, the layers above read what no survey has seen."""
    if not made:
        return survey
    chosen = random.Random(0).sample(made, min(len(made), EARLIER_CLAIMS))
    reader = LayerReader(work.network, [work.prompter.encode(c.prompt).prompt for c in chosen])
    reader.settle(survey.gates.layer)
    sites = (survey.gates, survey.links)
    inputs = [reader.inputs(s.layer, input_modules(work.network, s.layer)[0]) for s in sites]
    gates, links = map(Site.including, sites, inputs)
    return replace(survey, gates=gates, links=links, codes=survey.codes.including(inputs[0]))
