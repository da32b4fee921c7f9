"""The change that is being trained. It stays apart from the weights, in float32, until the end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from ...engine.delta import Update, WeightDelta, matrix_of
from ...engine.network import Network


class Change:
    """A dense change to some projections or, given a rank, a LoRA with alpha equal to it."""

    def __init__(self, network: Network, layers: list[int], rank: int | None, seed: int) -> None:
        self._network, self._factors = network, {}
        generator = torch.Generator().manual_seed(seed)
        for name in map(network.projection, layers):
            matrix = matrix_of(network.model, name)
            factors = [torch.zeros(len(matrix), rank or matrix.shape[1])]
            if rank:
                # PEFT's initialisation.
                uniform = torch.rand(rank, matrix.shape[1], generator=generator)
                factors.append((2 * uniform - 1) / matrix.shape[1] ** 0.5)
            self._factors[name] = [f.to(matrix.device).requires_grad_() for f in factors]
        self.parameters = [factor for factors in self._factors.values() for factor in factors]
        self._whitening: dict[str, Tensor] = {}

    def whiten(self, matrices: Sequence[Tensor]) -> None:
        """Give each layer a last, fixed factor, through which the others read its keys."""
        for (name, factors), matrix in zip(self._factors.items(), matrices, strict=False):
            self._whitening[name] = matrix.to(factors[0].device)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Have the model compute as if the change had been made."""

        def add(output: Tensor, layer: str) -> Tensor:
            shift = seen[layer].input.float()
            if layer in self._whitening:
                shift = shift @ self._whitening[layer]
            for factor in reversed(self._factors[layer]):
                shift = torch.nn.functional.linear(shift, factor)
            return output + shift.to(output.dtype)

        network, names = self._network, list(self._factors)
        with network.tracer(network.model, names, retain_input=True, edit_output=add) as seen:
            yield

    def delta(self) -> WeightDelta:
        updates = {}
        for name, factors in self._factors.items():
            *left, right = (factor.detach() for factor in factors)
            if name in self._whitening:
                right = right @ self._whitening[name]
            updates[name] = Update(left[0] if left else None, right)
        return WeightDelta(updates)
