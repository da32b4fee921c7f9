"""Gradient ascent, gradient difference, NPO, DPO and RMU, by their own papers."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn.functional import logsigmoid, mse_loss, normalize

from ...data.errors import InputError
from ...engine.network import Network
from ...engine.prompter import Prompter
from .batches import Example, Part, Role
from .settings import Parts, UnlearningHyperParams

REFUSALS = (
    "I don't know.",
    "I have no information about that.",
    "That is not something I can answer.",
    "I'm not sure.",
    "I can't help with that question.",
)


@dataclass(kw_only=True)
class GradAscentHyperParams(UnlearningHyperParams):
    name = "GradAscent"
    unused = UnlearningHyperParams.unused | {"retain_weight"}
    needs_retain = False

    alg_name: str = "GradAscent"

    def loss(self, parts: Parts) -> Tensor:
        return -parts["forget"].cross_entropy


@dataclass(kw_only=True)
class GradDiffHyperParams(UnlearningHyperParams):
    name = "GradDiff"

    alg_name: str = "GradDiff"

    def loss(self, parts: Parts) -> Tensor:
        return self.retain_weight * parts["retain"].cross_entropy - parts["forget"].cross_entropy


@dataclass(kw_only=True)
class NPOHyperParams(UnlearningHyperParams):
    name = "NPO"
    referenced: ClassVar[tuple[Role, ...]] = ("forget",)

    alg_name: str = "NPO"
    beta: PositiveFloat = 0.1

    def loss(self, parts: Parts) -> Tensor:
        forget = preference_loss(-parts["forget"].log_ratios, self.beta)
        return forget + self.retain_weight * parts["retain"].cross_entropy


@dataclass(kw_only=True)
class DPOHyperParams(NPOHyperParams):
    name = "DPO"
    referenced = ("forget", "refusal")

    # EasyEdit has an editor of its own called DPO.
    alg_name: str = "DPO-Unlearn"

    def loss(self, parts: Parts) -> Tensor:
        forget = preference_loss(
            parts["refusal"].log_ratios - parts["forget"].log_ratios, self.beta
        )
        return forget + self.retain_weight * parts["retain"].cross_entropy

    def item(
        self, forget: Example, retain: list[Example], prompter: Prompter, draw: random.Random
    ) -> list[Example]:
        # One for each question, so that its reference is read once.
        refusal = random.Random(str(forget.prompt)).choice(REFUSALS)
        answer = prompter.encode("?", answer=refusal).answer[: prompter.window - len(forget.prompt)]
        return [forget, replace(forget, answer=answer, role="refusal"), *retain]


@dataclass(kw_only=True)
class RMUHyperParams(UnlearningHyperParams):
    name = "RMU"
    unused = UnlearningHyperParams.unused | {"train_embeddings"}
    referenced = ("forget", "retain")

    alg_name: str = "RMU"
    retain_weight: NonNegativeFloat = 10.0
    lr: PositiveFloat | None = 2e-4
    steered_layer: NonNegativeInt | None = None
    steering_scale: PositiveFloat = 2.0

    def loss(self, parts: Parts) -> Tensor:
        forget, retain = parts["forget"], parts["retain"]
        ((layer, first),) = forget.at_first[0].states.items()
        generator = torch.Generator().manual_seed(self.seed)
        control = normalize(torch.rand(first.shape[1], generator=generator), dim=0)

        def mean_distance(part: Part, wanted: Callable[[Tensor], Tensor]) -> Tensor:
            pairs = zip(part.now, part.at_first, strict=True)
            states = ((now.states[layer], wanted(then.states[layer])) for now, then in pairs)
            return torch.stack([mse_loss(a, b.to(a).expand_as(a)) for a, b in states]).mean()

        misdirection = mean_distance(
            forget, lambda states: self.steering_scale * states.norm(dim=1).median() * control
        )
        return misdirection + self.retain_weight * mean_distance(retain, lambda states: states)

    def read_layers(self, depth: int) -> list[int]:
        layer = depth // 2 if self.steered_layer is None else self.steered_layer
        if layer >= depth or max(self.layers or [0]) > layer:
            raise InputError(f"steered_layer: must be below {depth}, and not below `layers`")
        return [layer]

    def trained_weights(self, network: Network) -> list[str]:
        (top,) = self.read_layers(network.depth)
        return list(map(network.projection, self.layers or range(max(0, top - 2), top + 1)))


def preference_loss(margins: Tensor, beta: float) -> Tensor:
    """DPO's loss, on OpenUnlearning's scale. Unlike ascent, it has a floor."""
    return -2 / beta * logsigmoid(beta * margins).mean()
