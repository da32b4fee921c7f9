"""Changes to weights, kept in factors for as long as that is smaller."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


def parameter_name(name: str) -> str:
    """A weight goes by its module's name, and a bias by its own."""
    return name if name.endswith(".bias") else f"{name}.weight"


def matrix_of(model: nn.Module, name: str) -> Tensor:
    """A writable view of a weight as outputs by inputs, or of a vector as one row."""
    return as_matrix(model, name, model.get_parameter(parameter_name(name)).detach())


def as_matrix(model: nn.Module, name: str, tensor: Tensor) -> Tensor:
    """GPT-2 stores its weights transposed."""
    if tensor.ndim == 1:
        return tensor[None]
    return tensor.T if isinstance(model.get_submodule(name), Conv1D) else tensor


def as_stored(model: nn.Module, name: str, matrix: Tensor) -> Tensor:
    """The inverse of `as_matrix`."""
    is_vector = model.get_parameter(parameter_name(name)).ndim == 1
    return matrix[0] if is_vector else as_matrix(model, name, matrix)


@dataclass(frozen=True)
class Update:
    """The change `left @ right` to one matrix, in float32. Without `left`, it is `right` itself."""

    left: Tensor | None
    right: Tensor

    def dense(self) -> Tensor:
        return self.right if self.left is None else self.left @ self.right

    def to(self, device: torch.device | str) -> "Update":
        left = None if self.left is None else self.left.to(device, torch.float32)
        return Update(left, self.right.to(device, torch.float32))

    def __add__(self, other: "Update") -> "Update":
        if self.left is None or other.left is None:
            return Update(None, self.dense() + other.dense())
        joined = Update(torch.cat([self.left, other.left], 1), torch.cat([self.right, other.right]))
        return joined.compact()

    def compact(self) -> "Update":
        """The same change, with a rank no higher than the matrix can have."""
        if self.left is None:
            return self
        outputs, inputs = len(self.left), self.right.shape[1]
        if len(self.right) <= min(outputs, inputs):
            return self
        identity = torch.eye(min(outputs, inputs), device=self.left.device)
        return (
            Update(identity, self.dense()) if outputs <= inputs else Update(self.dense(), identity)
        )


class WeightDelta(Mapping[str, Update]):
    """An update for each of some modules, by name."""

    def __init__(self, updates: Mapping[str, Update] | None = None) -> None:
        self._updates = dict(updates or {})

    def __getitem__(self, name: str) -> Update:
        return self._updates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._updates)

    def __len__(self) -> int:
        return len(self._updates)

    def __add__(self, other: Mapping[str, Update]) -> "WeightDelta":
        summed = {name: self[name] + other[name] for name in self if name in other}
        return WeightDelta({**self, **other, **summed})

    @property
    def is_low_rank(self) -> bool:
        return all(update.left is not None for update in self.values())
