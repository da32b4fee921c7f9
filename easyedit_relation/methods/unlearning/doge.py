"""DOGE: unlearning while the direction between forget and retain samples is stressed or removed."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from ...data.errors import InputError
from ...data.samples import spread
from ...engine.embeddings import DEFAULT_ENCODER, embed
from ...engine.prompter import Prompter
from ...engine.tree import Tokens
from ..apply import apply_to_model
from ..hparams import Fraction, Layers
from .baselines import preference_loss
from .batches import Example
from .direction import directions, farthest
from .settings import Parts, UnlearningHyperParams

if TYPE_CHECKING:
    from .trainer import DOGETrainer

apply_doge_to_model = apply_to_model

#: A retain answer is pushed no further than this above its start, in nats for each token.
HEADROOM = 0.5


@dataclass(kw_only=True)
class DOGEHyperParams(UnlearningHyperParams):
    name = "DOGE"
    referenced = ("forget", "retain")

    alg_name: str = "DOGE"
    forget_loss: Literal["bounded", "ascent"] = "bounded"
    beta: PositiveFloat = 2.5
    K: PositiveInt = 12
    p_r: Fraction = 0.5
    p_f: Fraction = 0.25
    intervention_layers: Layers | Literal["all"] | None = None
    select: bool = True
    forget_direction: bool = True
    retain_direction: bool = True
    embedding_model: str = DEFAULT_ENCODER
    direction_samples: PositiveInt | None = 256

    def loss(self, parts: Parts) -> Tensor:
        forget, retain = parts["forget"], parts["retain"]
        if self.forget_loss == "ascent":
            return self.retain_weight * retain.cross_entropy - forget.cross_entropy
        # The retain set is to be held, not taught: teaching it teaches the forget set's likes too.
        surplus = (retain.log_ratios - HEADROOM * retain.lengths).relu()
        held = retain.cross_entropy + surplus.sum() / retain.lengths.sum()
        # NPO's loss for each token, so that one beta suits a word and a paragraph.
        bounded = preference_loss(-forget.log_ratios / forget.lengths, self.beta)
        return self.retain_weight * held + bounded

    def item(
        self, forget: Example, retain: list[Example], prompter: Prompter, draw: random.Random
    ) -> list[Example]:
        removed = draw.random() < self.p_r and self.retain_direction
        # Were it always on, the model would learn to forget only while it is.
        stressed = draw.random() < self.p_f and self.forget_direction
        return [
            replace(forget, sign=int(stressed)),
            *(replace(example, sign=-int(removed)) for example in retain),
        ]

    def find_directions(self, trainer: "DOGETrainer") -> dict[int, Tensor]:
        if not ((self.forget_direction and self.p_f) or (self.retain_direction and self.p_r)):
            return {}
        layers = self._intervened(len(trainer.blocks))
        forget = list(map(_query, trainer.forget))
        retain = list(map(_query, spread(trainer.retain, self.direction_samples)))
        if self.select and len(forget) > self.K:
            texts = [
                trainer.prompter.tokenizer.decode(q, skip_special_tokens=True)
                for q in forget + retain
            ]
            vectors = embed(texts, self.embedding_model, trainer.args.device)
            chosen = farthest(vectors[: len(forget)], vectors[len(forget) :], self.K)
            forget = [forget[index] for index in chosen]
        # An answer of one token makes the query's last token the one that is read.
        read = trainer.readings((Example(query, (0,)) for query in forget + retain), layers)
        return directions(*([read[Example(q, (0,))] for q in own] for own in (forget, retain)))

    def _intervened(self, depth: int) -> Sequence[int]:
        layers = self.intervention_layers or [depth // 2]
        if layers == "all":
            return range(depth)
        if not 0 <= layers[0] <= layers[-1] < depth:
            raise InputError(f"intervention_layers: this model's layers are 0 to {depth - 1}")
        return layers


def _query(example: Example) -> Tokens:
    """A question, or the whole of a passage, whose prompt is just its first token."""
    return example.prompt if len(example.prompt) > 1 else example.prompt + example.answer
