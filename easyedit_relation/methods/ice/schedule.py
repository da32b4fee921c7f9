"""Which layers fine-tuning trains, and how long and how far, where the settings do not say."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ...engine.delta import matrix_of
from ...engine.network import Network

CHAT_STEPS = 24
#: Times the weights' root mean square, over the square root of the key's size.
CHAT_RATE = 0.3


@dataclass(frozen=True)
class Schedule:
    layers: list[int]
    num_steps: int = 50
    lr: float = 5e-4
    norm_constraint: float | Literal[False] = 5e-3
    #: Whether the rate falls to zero over the second half of the steps.
    decays: bool = False

    @classmethod
    def for_chat(cls, network: Network, layers: list[int] | None) -> "Schedule":
        """The KL term does the clamp's work. Steps read different exchanges, so they shrink."""
        # Low layers can change the subject itself, which then holds in any question.
        layers = layers or sorted({network.depth * tenths // 10 for tenths in range(3, 8)})
        matrices = (matrix_of(network.model, network.projection(layer)) for layer in layers)
        size = fmean(matrix.float().square().mean().item() for matrix in matrices) ** 0.5
        return cls(layers, CHAT_STEPS, CHAT_RATE * size / network.key_size**0.5, False, True)

    def rate(self, step: int) -> float:
        return self.lr * (min(1, 2 - 2 * step / self.num_steps) if self.decays else 1)
