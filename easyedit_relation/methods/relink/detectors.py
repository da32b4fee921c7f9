"""Linear detectors on what an MLP reads, fitted in closed form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

import torch
from torch import Tensor

from ...engine.kernels import linear
from ...engine.tree import within_budget

#: A detector's rows of examples: those that should score 1, and those that should score 0.
Contrast = tuple[list[int], list[int]]

#: Regressions are solved together, with about so many numbers in their systems.
_NUMBERS_AT_ONCE = 2**22


class Wish(NamedTuple):
    """The score that is wanted on a row of the examples, and how much that matters."""

    row: int
    score: float
    weight: float


def mean_moment(inputs: Tensor) -> Tensor:
    return linear(inputs.T, inputs.T) / len(inputs)


def constant_one(inputs: Tensor) -> Tensor:
    """Weights that score as near to 1 as can be on all the inputs."""
    return Background.of(inputs).solve(inputs.mean(0))


@dataclass(frozen=True)
class Background:
    """What an MLP reads in text where a detector should stay near 0."""

    #: The mean of xx', with a little added to the diagonal.
    moment: Tensor

    @classmethod
    def of(cls, inputs: Tensor) -> "Background":
        moment = mean_moment(inputs)
        moment.diagonal().add_(0.01 * moment.diagonal().median())
        return cls(moment)

    def including(self, inputs: Tensor) -> "Background":
        return Background(self.moment + mean_moment(inputs))

    def shrunk(self, variance: Tensor) -> "Background":
        """As if noise of that variance came with every input."""
        return Background(self.moment + variance * torch.eye(len(self.moment)).to(self.moment))

    def solve(self, vector: Tensor) -> Tensor:
        return torch.linalg.solve(self.moment.double(), vector.double()).float()

    def regressions(self, examples: Tensor, wishes: Sequence[Sequence[Wish]]) -> Tensor:
        """For each list of wishes, the w that minimises their weighted squared errors plus w'Mw."""
        directions = linear(examples, self._inverse)
        found = examples.new_empty(len(wishes), examples.shape[1])
        for group in _alike_in_size(list(map(len, wishes)), examples.shape[1]):
            length = max(len(wishes[index]) for index in group)
            padded = [[*wishes[i], *[Wish(0, 0, 0)] * (length - len(wishes[i]))] for i in group]
            rows, scores, weights = examples.new_tensor(padded).unbind(2)
            own = directions[rows.long()] * weights.sqrt()[..., None]
            system = own @ examples[rows.long()].mT * weights.sqrt()[:, None]
            system.diagonal(dim1=1, dim2=2).add_(1)
            shares = torch.linalg.solve(system, scores * weights.sqrt())
            found[group] = (shares[:, None] @ own)[:, 0]
        return found

    @cached_property
    def _inverse(self) -> Tensor:
        return torch.linalg.inv(self.moment.double()).float()

    def detectors(self, examples: Tensor, contrasts: Sequence[Contrast], ridge: float) -> Tensor:
        """A row of weights for each contrast, scaled so that its positives score 1 on average.

        Each is a ridge regression whose penalty is the mean squared score on this background,
        which should include the examples.
        """
        wishes = [
            [Wish(row, score, 1 / ridge) for score, rows in ((1, on), (0, off)) for row in rows]
            for on, off in contrasts
        ]
        weights = self.regressions(examples, wishes)
        positives = group_means(examples, [on for on, _ in contrasts])
        return weights / (weights * positives).sum(1, keepdim=True)


def _alike_in_size(lengths: Sequence[int], width: int) -> Iterator[list[int]]:
    """Groups of systems that need little padding, and fit in memory together."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    sizes = [length * max(length, width) for length in lengths]
    for _, alike in groupby(order, lambda index: lengths[index].bit_length()):
        yield from within_budget(alike, sizes.__getitem__, _NUMBERS_AT_ONCE)


def group_means(rows: Tensor, groups: Sequence[Sequence[int]]) -> Tensor:
    members = torch.tensor([row for group in groups for row in group], device=rows.device)
    starts = torch.tensor([0, *accumulate(map(len, groups[:-1]))], device=rows.device)
    return torch.nn.functional.embedding_bag(members, rows, starts, mode="mean")
