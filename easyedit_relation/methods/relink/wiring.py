"""Fitting the neurons of the tags, the gates and the links, from the lowest layer up."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from math import ceil

import torch
from torch import Tensor

from ...engine.hardware import Precision
from ...engine.tree import Tokens
from ..grammar import PromptTemplate
from .calibration import Calibration
from .detectors import Detectors, fit_detectors, marked
from .examples import Link, TrainingExample
from .internals import INTERNALS
from .layout import Layout
from .mentions import Mentions
from .neurons import NeuronPool
from .sampler import ExampleSampler
from .text_reader import TextReader
from .training import Trainer

#: A claim as it is written counts as so many other examples, and so does a detector's own row.
EMPHASIS = 4

#: Some rows for each detector.
Rows = Sequence[Collection[int]]


class Wiring:
    """`earlier` are the prompts of other edits, on which the new neurons must stay off."""

    def __init__(
        self,
        pool: NeuronPool,
        sampler: ExampleSampler,
        mentions: Mentions,
        layout: Layout,
        calibrations: Mapping[int, Calibration],
        earlier: Sequence[Tokens],
        precision: Precision,
        epochs: int,
    ) -> None:
        self._pool, self._sampler, self._mentions, self._layout = pool, sampler, mentions, layout
        self._calibrations, self._earlier, self._precision = calibrations, earlier, precision
        self._written = [sampler.as_written(c) for own in sampler.claims.values() for c in own]
        few = max(1, INTERNALS.fewest_subjects / max(2, len(sampler.claims)))
        # Tags need only a third of the examples that gates and links do.
        rounds = ceil(epochs * INTERNALS.detector_share * (few if sampler.gated else 1 / 3))
        drawn = [example for _ in range(rounds) for step in sampler.epoch(4) for example in step]
        # In free text a link must stay off, or the answer would be said again and again.
        drawn += [text for s in sampler.gated for text in sampler.own_texts.kept[s]]
        self._for_tags = [*self._written, *drawn[:: 3 if sampler.gated else 1]]
        self._examples = [*self._written, *drawn, *(TrainingExample(p, rest=()) for p in earlier)]
        self._reader = self._read([example.tokens for example in self._examples])
        #: The rows of each example's predictions.
        self._rows = [
            self._reader.rows[i][len(e.prompt) - 1 :] for i, e in enumerate(self._examples)
        ]

    def wire(self, trainer: Trainer) -> None:
        if not self._sampler.gated:
            self._wire_tags(trainer)
            return
        # Gates must open for the tag, and not for what a subject has in common with its peers.
        texts = [example.tokens for example in self._for_tags if example.subject]
        untagged = self._read(texts).inputs(self._layout.gates)
        self._wire_tags(trainer)
        # What the links would read with every gate shut.
        inputs, shut = (
            self._reader.inputs(self._layout.gates),
            self._reader.preview(self._layout.links),
        )
        self._wire_links(trainer, shut, inputs @ self._wire_gates(trainer, inputs, untagged).T)

    def _wire_tags(self, trainer: Trainer) -> None:
        """The first layer's tell names apart. Later ones only have to find what those wrote."""
        (first, *later), subjects = self._layout.tags, list(self._sampler.claims)
        low, high = INTERNALS.tag_scores
        names = self._mentions.lookalikes([example.tokens for example in self._for_tags])
        found = self._fit_tags(self._read([*names, *self._earlier]), first, level=False)
        values = trainer.tag_values(first, subjects)
        self._pool.steps(first, found.between(low, high), found.one, values, subjects)
        for layer in later:
            found = self._fit_tags(self._reader, layer, level=True)
            values = trainer.tag_values(layer, subjects)
            self._pool.ramps(layer, found.between(low, 1), found.one, values, subjects)

    def _fit_tags(self, reader: TextReader, layer: int, level: bool) -> Detectors:
        rows: dict[str, list[int]] = {subject: [] for subject in self._sampler.claims}
        for number, text in enumerate(reader.texts):
            for mention in self._mentions.find(text):
                rows[mention.subject].append(reader.rows[number][mention.tagged])
        inputs, ordinary = reader.inputs(layer), self._calibrations[layer].inputs
        return fit_detectors(inputs, ordinary, marked(list(rows.values()), inputs), level=level)

    def _wire_gates(self, trainer: Trainer, inputs: Tensor, untagged: Tensor) -> Tensor:
        """Each writes a random code, and its bans, while the text is about its subject.

        Gives their weights.
        """
        layer, subjects = self._layout.gates, self._sampler.gated
        about: dict[str | None, list[int]] = defaultdict(list)
        following: dict[str, set[int]] = defaultdict(set)
        for number, example in enumerate(self._examples):
            about[example.subject] += self._rows[number] if example.wording else []
            for mention in self._mentions.find(example.tokens):
                following[mention.subject].update(self._reader.rows[number][mention.tagged :])
        # Between a subject and the end of its prompt, its gate may be open or shut.
        labelled = {row for rows in about.values() for row in rows}
        on = marked([about[subject] for subject in subjects], inputs)
        after = [following[subject] for subject in subjects]
        weights = self._weights([rows - labelled for rows in after], after, on)
        negatives = torch.cat([self._calibrations[layer].inputs, untagged])
        found = fit_detectors(
            inputs, negatives, on, weights, alike=True, ridge=INTERNALS.gate_ridge
        )

        generator = torch.Generator().manual_seed(self._sampler.draw.getrandbits(32))
        codes = torch.randn(len(subjects), inputs.shape[1], generator=generator).to(inputs)
        codes *= INTERNALS.code_size * self._calibrations[layer].scale
        scores = found.between(*INTERNALS.gate_scores)
        self._pool.steps(layer, scores, found.one, codes + trainer.gate_values(subjects), subjects)
        return scores

    def _wire_links(self, trainer: Trainer, shut: Tensor, gate_scores: Tensor) -> None:
        """A link's score is that of its cue, less a veto that only its gate's code lifts."""
        layer, links = self._layout.links, list(self._sampler.links)
        inputs, ordinary = self._reader.inputs(layer), self._calibrations[layer].inputs
        is_open = gate_scores >= 1
        is_clear = (is_open | (gate_scores <= 0)).float()
        codes = fit_detectors(inputs, ordinary, is_open, is_clear, level=True)
        gates = [self._sampler.gated.index(link.claim.subject) for link in links]
        cues, code = self._fit_cues(links, shut, ordinary), codes.scores[gates]
        # The code itself moves the cue's score a little.
        moves = (is_open.float().T @ (inputs - shut) / is_open.sum(0).clamp_min(1)[:, None])[gates]
        scores = (
            cues - (moves * cues).sum(1, keepdim=True) * code + INTERNALS.veto * (code - codes.one)
        )
        found = Detectors(scores, codes.one).between(*INTERNALS.link_scores)
        subjects = [link.claim.subject for link in links]
        self._pool.ramps(layer, found, codes.one, trainer.link_values(links), subjects)

    def _fit_cues(self, links: Sequence[Link], inputs: Tensor, ordinary: Tensor) -> Tensor:
        """A row for each link, which scores 1 on a typical instance of its cue."""
        sharing: dict[Hashable, list[Link]] = defaultdict(list)
        for link in links:
            sharing[link.cue].append(link)
        cued: dict[Hashable, list[int]] = defaultdict(list)
        asked: dict[tuple[PromptTemplate, str | None], list[int]] = defaultdict(list)
        for example, rows in zip(self._examples, self._rows, strict=True):
            for link, row in zip(example.links, rows, strict=False):
                cued[link.cue].append(row)
            if example.wording:
                asked[example.wording, example.subject] += rows
        words = {wording: set(wording.content_words) for wording, _ in asked}

        def unclear(own: list[Link]) -> list[int]:
            """The same or much the same is asked of another subject, where this link is vetoed."""
            wording, subjects = own[0].claim.wording, {link.claim.subject for link in own}
            alike = {w for w in words if w == wording or words[w] & words[wording]}
            return [
                r
                for (w, s), rows in asked.items()
                if w in alike and s not in subjects
                for r in rows
            ]

        on = marked([cued[cue] for cue in sharing], inputs)
        owners = ({link.claim.subject for link in own} for own in sharing.values())
        about = [[r for (_, s), rows in asked.items() if s in own for r in rows] for own in owners]
        weights = self._weights(list(map(unclear, sharing.values())), about, on)
        scores = fit_detectors(inputs, ordinary, on, weights, ridge=INTERNALS.link_ridge).scores
        typical = (inputs @ scores.T).masked_fill_(~on, torch.nan).nanmedian(0).values
        numbers = {cue: number for number, cue in enumerate(sharing)}
        return (scores / typical.nan_to_num(1).clamp_min(0.1)[:, None])[
            [numbers[link.cue] for link in links]
        ]

    def _weights(self, ignored: Rows, own: Rows, on: Tensor) -> Tensor:
        """A detector's `own` rows are those of its subjects, where alone it can do harm."""
        weights = (on | ~marked(ignored, on)) * torch.where(marked(own, on), EMPHASIS, 1.0)
        weights[[row for rows in self._rows[: len(self._written)] for row in rows]] *= EMPHASIS
        return weights

    def _read(self, texts: Sequence[Tokens]) -> TextReader:
        return TextReader(self._sampler.network, texts, self._precision)
