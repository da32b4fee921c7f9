"""Watching a run, with no intervention: is the forget set forgotten, and is the model whole?"""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from ...data.files import PROSE, read_text
from ...data.samples import spread
from .batches import Example, Reading

if TYPE_CHECKING:
    from .trainer import DOGETrainer

CHECK_STEPS = 5
#: How many examples stand for a set. The whole forget set is read only once its sample passes.
FORGET_SAMPLE, RETAIN_SAMPLE = 16, 48
#: The share of the retain answers that the model gave word for word, which it must still give.
RECITAL_GOAL = 0.9
PROSE_PASSAGES, PROSE_TOKENS = 4, 96


class UnlearningError(FloatingPointError):
    """Unlearning damaged the model."""


class Watch:
    def __init__(self, trainer: "DOGETrainer") -> None:
        self._trainer, self._hparams = trainer, trainer.hparams
        prose = trainer.prompter.passages("", read_text(PROSE), PROSE_TOKENS)[:PROSE_PASSAGES]
        self._prose = [Example(*pair) for pair in prose]
        self._retain = spread(trainer.retain, RETAIN_SAMPLE)
        self._at_first: dict[Example, Reading] = {}
        self._latest: dict[Example, Reading] = {}
        self._latest_step = -1

    def start(self) -> None:
        trainer, watched = self._trainer, [*self._trainer.forget, *self._retain, *self._prose]
        unread = (example for example in watched if example not in trainer.references)
        self._at_first = trainer.references | trainer.readings(unread)
        self._latest_step = -1

    def may_stop(self, step: int) -> bool:
        forget = self._trainer.forget
        return (
            self._hparams.stop_when_forgotten
            and step % CHECK_STEPS == 0
            and self._is_forgotten(spread(forget, FORGET_SAMPLE))
            # Without a retain loss, further steps can only do harm.
            and (not self._hparams.needs_retain or self._is_kept(self._retain))
            and self._is_forgotten(forget)
        )

    def remembered(self) -> list[int]:
        """The positions of the samples that keep the forget set from counting as forgotten."""
        too_likely = self._share_left(self._trainer.forget) > self._hparams.forget_ratio
        return [
            position
            for position, own in enumerate(self._trainer.by_sample, 1)
            if self._recites(own)
            or (too_likely and own and self._share_left(own) > self._hparams.forget_ratio)
        ]

    def check_whole(self) -> None:
        if not self._hparams.min_retention:
            return
        for name, examples in (("the retain set", self._retain), ("ordinary text", self._prose)):
            if not (left := self._share_left(examples)) >= self._hparams.min_retention:
                raise UnlearningError(
                    f"{self._hparams.name} left {name} {left:.0%} of its probability, which is "
                    f"under min_retention ({self._hparams.min_retention:.0%}); try a lower lr"
                )

    def _is_forgotten(self, examples: Sequence[Example]) -> bool:
        faint = self._share_left(examples) <= self._hparams.forget_ratio
        return faint and not self._recites(examples)

    def _is_kept(self, examples: Sequence[Example]) -> bool:
        """One wrong token derails a long answer, though it hardly lowers the probability."""
        recited = [example for example in examples if self._at_first[example].is_greedy.all()]
        still = sum(bool(reading.is_greedy.all()) for reading in self._now(recited))
        likely = self._share_left(examples) >= self._hparams.retain_goal
        return likely and still >= RECITAL_GOAL * len(recited)

    def _recites(self, examples: Sequence[Example]) -> bool:
        return any(reading.is_greedy.all() for reading in self._now(examples))

    def _share_left(self, examples: Sequence[Example]) -> float:
        """The mean probability for each token, over what it was at first."""
        if not examples:
            return 1.0
        now, at_first = (
            fmean(reading.log_probs.double().mean().exp().item() for reading in readings)
            for readings in (self._now(examples), [self._at_first[e] for e in examples])
        )
        return now / at_first

    def _now(self, examples: Sequence[Example]) -> list[Reading]:
        if (step := self._trainer.state.global_step) != self._latest_step:
            self._latest, self._latest_step = {}, step
        self._latest |= self._trainer.readings(e for e in examples if e not in self._latest)
        return [self._latest[example] for example in examples]
