"""Relink's settings, and the course of one batch."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from random import Random
from typing import ClassVar

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from ...data.requests import Request
from ...engine.answers import Question, ask
from ...engine.network import Network
from ...engine.workspace import Workspace
from ..apply import apply_to_model
from ..hparams import HyperParams
from .calibration import Calibration, calibrate
from .claims import Claim, claims_of, standing
from .layout import Layout
from .mentions import Mentions
from .neurons import NeuronPool
from .sampler import ExampleSampler
from .text_reader import TextReader
from .training import Trainer
from .wiring import Wiring

apply_relink_to_model = apply_to_model

#: At most so many subjects are fitted together, and so many earlier claims stand for them all.
SUBJECTS_AT_ONCE, EARLIER_CLAIMS = 100, 300
#: A layer gives this share of its neurons before the layers beside it are used.
COMFORTABLE_SHARE = 0.2
_NOTE = "relink subject: "

Claims = Mapping[str, Sequence[Claim]]


@dataclass(kw_only=True)
class RelinkHyperParams(HyperParams):
    name = "Relink"
    forgets = True
    removed: ClassVar = dict.fromkeys(
        ["beacon_size", "subject_threshold", "wording_threshold", "rivalry"],
        "delete it, and `layers` too, since Relink needs no tuning for a model",
    )

    alg_name: str = "Relink"
    num_steps: PositiveInt = 20
    subjects_per_step: PositiveInt = 8
    kl_factor: NonNegativeFloat = 0.7
    mending_rounds: NonNegativeInt = 1

    def layers_of(self, network: Network) -> list[int]:
        return Layout.of(network.depth, self.layers).layers

    def prepare(self, work: Workspace) -> None:
        self._calibrate(work, self.layers_of(work.network))

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        pool, held = NeuronPool(work, self.statistics(work)), _held(work)
        added = defaultdict(list)
        for claim in (claim for request in requests for claim in claims_of(request)):
            added[claim.subject].append(claim)
        earlier = [claim for subject in held if subject not in added for claim in held[subject]]
        earlier = Random(self.seed).sample(earlier, min(len(earlier), EARLIER_CLAIMS))
        # Only what this batch spoils is mended: another method may have overruled the rest.
        spoilt = _failing(work, earlier) if self.mending_rounds else set()
        watched = [claim for claim in earlier if claim.subject not in spoilt]

        # A subject that was edited before is made anew, with all that still stands about it.
        pending = {s: standing([*held.get(s, ()), *own]) for s, own in added.items()}
        self._make(work, pool, pending)
        watched += [claim for own in pending.values() for claim in own]
        for _ in range(self.mending_rounds):
            failing = _failing(work, watched)
            stubborn = {s: own for s, own in _held(work).items() if s in failing}
            self._make(work, pool, self._fitting(work, pool, stubborn), failing)

    def _make(
        self, work: Workspace, pool: NeuronPool, claims: Claims, stubborn: Collection[str] = ()
    ) -> None:
        notes, subjects = work.recording.batch.notes, list(claims)
        for start in range(0, len(subjects), SUBJECTS_AT_ONCE):
            group = {s: claims[s] for s in subjects[start : start + SUBJECTS_AT_ONCE]}
            latest = work.ledger.notes | notes
            pool.release([n for s in group for n in latest.get(_NOTE + s, {}).get("neurons", ())])
            self._build(work, pool, group, stubborn)
            for subject, own in group.items():
                stored = list(map(asdict, own))
                notes[_NOTE + subject] = {"claims": stored, "neurons": pool.owned.pop(subject)}

    def _build(
        self, work: Workspace, pool: NeuronPool, claims: Claims, stubborn: Collection[str]
    ) -> None:
        network, prompter, layout = work.network, work.prompter, self._layout(work, pool)
        calibrations = self._calibrate(work, layout.layers)
        with work.ledger.unedited():
            sampled = self.statistics(work).sampled_text().passages()
        passages = [prompter.decode(tokens[len(prompter.opening) :]) for tokens in sampled]
        # Seeded by the claims too, so that no two batches draw the same codes.
        draw = Random(f"{self.seed} {claims} {bool(stubborn)}")
        chats = self.edits_for_chat(prompter.tokenizer)
        sampler = ExampleSampler(network, prompter, claims, passages, chats, draw, stubborn)

        needed = _neurons_for(layout, len(claims), len(sampler.gated), len(sampler.links))
        reader = TextReader(network, sampler.typical_texts(), self.precision)
        for layer in (layer for layer in layout.layers if needed[layer]):
            pool.reserve(layer, needed[layer], calibrations[layer], reader.keys(layer))
        mentions = Mentions(sampler)
        trainer = Trainer(sampler, mentions, layout, calibrations, self.kl_factor)
        trainer.train(self.num_steps, self.subjects_per_step, self.precision)
        others = [claim for s, own in _held(work).items() if s not in claims for claim in own]
        chosen = draw.sample(others, min(len(others), EARLIER_CLAIMS))
        earlier = [prompter.encode(claim.prompt).prompt for claim in chosen]
        Wiring(
            pool, sampler, mentions, layout, calibrations, earlier, self.precision, self.num_steps
        ).wire(trainer)

    def _layout(self, work: Workspace, pool: NeuronPool) -> Layout:
        network = work.network
        layout, comfortable = (
            Layout.of(network.depth, self.layers),
            COMFORTABLE_SHARE * network.key_size,
        )
        if self.layers:
            return layout
        return layout.eased(network.depth, lambda layer: max(pool.in_use(layer), comfortable))

    def _fitting(self, work: Workspace, pool: NeuronPool, claims: Claims) -> Claims:
        """As many of the subjects as are sure to find room for a link to each token."""
        layout, links, fitting = self._layout(work, pool), 0, dict[str, Sequence[Claim]]()
        for subject, own in list(claims.items())[:SUBJECTS_AT_ONCE]:
            most = sum(len(work.prompter.plain(f" {claim.answer}")) + 3 for claim in own)
            needed = _neurons_for(layout, len(fitting) + 1, len(fitting) + 1, links + most)
            if all(count <= pool.room(layer) for layer, count in needed.items()):
                fitting[subject], links = own, links + most
        return fitting

    def _calibrate(self, work: Workspace, layers: list[int]) -> dict[int, Calibration]:
        statistics = self.statistics(work)
        statistics.shelf(layers)
        return calibrate(statistics, layers)


def _held(work: Workspace) -> Claims:
    """The claims that the model holds, with those of this batch so far."""
    return {
        name.removeprefix(_NOTE): list(map(Claim.from_json, note["claims"]))
        for name, note in (work.ledger.notes | work.recording.batch.notes).items()
        if name.startswith(_NOTE)
    }


def _failing(work: Workspace, claims: Sequence[Claim]) -> set[str]:
    """The subjects of the claims that the model does not fulfil."""
    replies = ask(work.network, work.prompter, [Question(c.prompt, c.answer) for c in claims])
    pairs = zip(claims, replies, strict=True)
    return {claim.subject for claim, reply in pairs if reply.says_answer != claim.holds}


def _neurons_for(layout: Layout, subjects: int, gates: int, links: int) -> dict[int, int]:
    """By layer. The first tag and the gate are steps, which take two neurons."""
    steps = {layout.tags[0]: 2 * subjects, layout.gates: 2 * gates}
    return dict.fromkeys(layout.tags, subjects) | steps | {layout.links: links}
