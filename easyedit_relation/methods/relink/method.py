"""Relink's settings, and the course of one batch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ...data.requests import Request
from ...engine.network import Network
from ...engine.workspace import Workspace
from ..apply import apply_to_model
from ..hparams import Fraction, HyperParams
from .circuit import Circuit
from .claims import Claim, claims_of, standing
from .evidence import Evidence
from .links import link_claims
from .mending import failing, mend
from .neurons import NeuronPool
from .survey import Survey, lexicon_of, survey_of
from .tags import tag_subjects
from .wordings import Writer

apply_relink_to_model = apply_to_model

#: A layer gives this share of its neurons before other layers are used.
COMFORTABLE_SHARE = 0.15
#: At most so many subjects are fitted together.
SUBJECTS_AT_ONCE = 100
_NOTE = "relink subject: "


@dataclass(kw_only=True)
class RelinkHyperParams(HyperParams):
    name = "Relink"
    forgets = True

    alg_name: str = "Relink"
    link_distance: PositiveInt = 2
    beacon_size: PositiveFloat = 1.0
    subject_threshold: Annotated[float, Field(gt=0, lt=1)] = 0.62
    wording_threshold: Fraction = 0.27
    rivalry: NonNegativeFloat = 0.5
    num_steps: PositiveInt = 24
    kl_factor: NonNegativeFloat = 1.0
    mending_rounds: NonNegativeInt = 2

    def layers_of(self, network: Network) -> list[int]:
        middle, highest = network.depth * 3 // 8, network.depth - self.link_distance - 2
        usable = [layer for layer in range(middle - 2, middle + 3) if 0 <= layer <= highest]
        layers = self.layers or usable or [0]
        network.check_layers("layers + link_distance + 1", self._stack(layers[-1]))
        return layers

    def prepare(self, work: Workspace) -> None:
        self._survey(work, self._preferred(work.network)[0])

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        pool = NeuronPool(work, self.statistics(work))
        by_subject = defaultdict(list)
        for request in requests:
            for claim in claims_of(request):
                by_subject[claim.subject].append(claim)

        # A subject that was edited before is made anew, with all that still stands about it.
        for subject, claims in by_subject.items():
            note = work.ledger.notes.get(_NOTE + subject, {"claims": [], "neurons": []})
            by_subject[subject] = standing([*map(Claim.from_json, note["claims"]), *claims])
            pool.release(note["neurons"])

        earlier = [name.removeprefix(_NOTE) for name in work.ledger.notes if name.startswith(_NOTE)]
        subjects = list(by_subject)
        for start in range(0, len(subjects), SUBJECTS_AT_ONCE):
            claims = [c for s in subjects[start : start + SUBJECTS_AT_ONCE] for c in by_subject[s]]
            for subject, neurons in self._build(work, pool, claims, earlier + subjects).items():
                note = {"claims": list(map(asdict, by_subject[subject])), "neurons": neurons}
                work.recording.batch.notes[_NOTE + subject] = note

    def _build(
        self, work: Workspace, pool: NeuronPool, claims: list[Claim], known_subjects: list[str]
    ) -> dict[str, list[tuple[int, int]]]:
        """Make the claims come true, and say which neurons each subject now has."""
        survey, lexicon = (
            self._survey(work, self._roomiest(work, pool)),
            lexicon_of(self.statistics(work)),
        )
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
        for _ in range(self.mending_rounds):
            if not (failed := failing(circuit, claims)):
                break
            mend(circuit, failed, claims)
        return circuit.neurons

    def _roomiest(self, work: Workspace, pool: NeuronPool) -> int:
        def crowding(layer: int) -> float:
            used = max(map(pool.in_use, self._stack(layer)))
            return max(used, COMFORTABLE_SHARE * work.network.key_size)

        return min(self._preferred(work.network), key=crowding)

    def _preferred(self, network: Network) -> list[int]:
        """The tags' layers, from the middle one outwards."""
        layers = self.layers_of(network)
        return sorted(layers, key=lambda layer: abs(layer - layers[(len(layers) - 1) // 2]))

    def _survey(self, work: Workspace, layer: int) -> Survey:
        statistics = self.statistics(work)
        statistics.spectra(self._stack(layer))
        return survey_of(statistics, self._stack(layer), self.beacon_size)

    def _stack(self, layer: int) -> list[int]:
        """The layers of the tags, the gates and the links."""
        return [layer, layer + self.link_distance, layer + self.link_distance + 1]
