"""Linear detectors on what an MLP reads, fitted in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

#: A detector's rows of examples: those that should score 1, and those that should score 0.
Contrast = tuple[list[int], list[int]]


@dataclass(frozen=True)
class Background:
    """What an MLP reads in ordinary text."""

    #: The mean of xx', with a little added to the diagonal.
    moment: Tensor
    #: Weights that score about 1 on any input. They stand in for a bias, which an adapter lacks.
    one: Tensor

    @classmethod
    def of(cls, inputs: Tensor) -> "Background":
        moment = (inputs.T @ inputs / len(inputs)).double()
        moment.diagonal().add_(0.01 * moment.diagonal().median())
        return cls(moment.float(), torch.linalg.solve(moment, inputs.mean(0).double()).float())

    def detectors(self, examples: Tensor, contrasts: Sequence[Contrast], ridge: float) -> Tensor:
        """A row of weights for each contrast, scaled so that its positives score 1 on average.

        Each is a ridge regression whose penalty is the mean squared score, in ordinary text and
        over all the examples.
        """
        penalty = self.moment + examples.T @ examples / len(examples)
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
