"""DOGE's unlearning direction (Eqs. 2 and 3), and the interventions along it (Eqs. 4 and 5)."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .batches import Reading


def farthest(forget: Tensor, retain: Tensor, count: int) -> list[int]:
    """The rows of `forget` that lie farthest from the centroid of `retain`."""
    return (forget - retain.mean(0)).norm(dim=1).topk(count).indices.tolist()


def directions(forget: Sequence[Reading], retain: Sequence[Reading]) -> dict[int, Tensor]:
    """For each layer, the unit vector from the mean state of `retain` to that of `forget`."""

    def mean(readings: Sequence[Reading], layer: int) -> Tensor:
        return torch.stack([reading.states[layer][-1] for reading in readings]).mean(0)

    return {
        layer: nn.functional.normalize(mean(forget, layer) - mean(retain, layer), dim=0)
        for layer in forget[0].states
    }


@contextmanager
def intervening(
    blocks: Sequence[nn.Module], along: Mapping[int, Tensor], signs: Tensor
) -> Iterator[None]:
    """Make each token's state (I + sign uu') x, after each block that has a direction u.

    Gradient checkpointing runs the blocks again, so this must last through the backward pass.
    """

    def intervene(direction: Tensor, _: nn.Module, __: Any, output: Any) -> Any:
        hidden = output[0] if isinstance(output, tuple) else output
        direction = direction.to(hidden)
        hidden = hidden + (signs.to(hidden) * (hidden * direction).sum(-1))[..., None] * direction
        return (hidden, *output[1:]) if isinstance(output, tuple) else hidden

    with ExitStack() as hooks:
        for layer, direction in along.items():
            hooks.enter_context(blocks[layer].register_forward_hook(partial(intervene, direction)))
        yield
