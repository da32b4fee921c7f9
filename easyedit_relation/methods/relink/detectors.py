"""Linear detectors on what an MLP reads, fitted in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

#: A detector's rows of examples: those that should score 1, and those that should score 0.
Contrast = tuple[list[int], list[int]]


def constant_one(inputs: Tensor) -> Tensor:
    """Weights that score as near to 1 as can be on all the inputs."""
    return torch.linalg.solve(
        Background.of(inputs).moment.double(), inputs.mean(0).double()
    ).float()


@dataclass(frozen=True)
class Background:
    """What an MLP reads in text where a detector should stay near 0."""

    #: The mean of xx', with a little added to the diagonal.
    moment: Tensor

    @classmethod
    def of(cls, inputs: Tensor) -> "Background":
        moment = inputs.T @ inputs / len(inputs)
        moment.diagonal().add_(0.01 * moment.diagonal().median())
        return cls(moment)

    def including(self, inputs: Tensor) -> "Background":
        return Background(self.moment + inputs.T @ inputs / len(inputs))

    def regression(self, rows: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
        """The w that minimises the weighted squared errors on the rows, plus w'Mw."""
        directions = rows @ self._inverse
        system = directions @ rows.T + torch.diag(1 / weights)
        return torch.linalg.solve(system, wanted) @ directions

    @cached_property
    def _inverse(self) -> Tensor:
        return self.moment.double().inverse().float()

    def detectors(self, examples: Tensor, contrasts: Sequence[Contrast], ridge: float) -> Tensor:
        """A row of weights for each contrast, scaled so that its positives score 1 on average.

        Each is a ridge regression whose penalty is the mean squared score, in ordinary text and
        over all the examples.
        """
        penalty = self.including(examples).moment
        directions = torch.linalg.solve(penalty.double(), examples.double().T).T.float()
        weights = []
        for positives, negatives in contrasts:
            rows = [*positives, *negatives]
            system = directions[rows] @ examples[rows].T
            system.diagonal().add_(ridge)
            wanted = system.new_tensor([1] * len(positives) + [0] * len(negatives))
            found = torch.linalg.solve(system, wanted) @ directions[rows]
            weights.append(found / (examples[positives] @ found).mean())
        return torch.stack(weights)
