"""Linear detectors on what an MLP reads: each scores 1 where its neuron is to be on, else 0."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...engine.kernels import linear
from .internals import INTERNALS

#: A fit starts from one in so many of the rows, and then takes in those that it gets wrong.
THINNING, ROUNDS = 8, 3
ITERATIONS, NEWTON_STEPS = 30, 3
#: So many rows are enough to whiten by.
ROWS_PER_DIMENSION = 6
_TINY = 1e-20


@dataclass(frozen=True)
class Detectors:
    #: A row of weights for each.
    scores: Tensor
    #: Weights that score 1 where a detector is on, and 1 to 2 elsewhere. They stand in for a
    #: bias, which an adapter lacks.
    one: Tensor

    def between(self, low: float, high: float) -> Tensor:
        """The weights, rescaled to score 0 at `low` and 1 at `high`."""
        return (self.scores - low * self.one) / (high - low)


def whitening(inputs: Tensor) -> Tensor:
    """A matrix that gives the inputs a second moment of about the identity."""
    inputs = inputs[:: max(1, len(inputs) // (ROWS_PER_DIMENSION * inputs.shape[1]))].contiguous()
    moment = linear(inputs.T, inputs.T).double() / len(inputs)
    # Directions that this text hardly shows are not thereby free to use.
    moment.diagonal().add_(0.05 * moment.diagonal().median())
    return torch.linalg.inv(torch.linalg.cholesky(moment)).T.float().contiguous()


def marked(rows: Sequence[Collection[int]], inputs: Tensor) -> Tensor:
    """A mask of the inputs' rows, with a column for each list of them."""
    marks = inputs.new_zeros(len(inputs), len(rows), dtype=torch.bool)
    places = [(row, column) for column, own in enumerate(rows) for row in own]
    marks[tuple(torch.tensor(places, dtype=torch.long, device=inputs.device).view(-1, 2).T)] = True
    return marks


def fit_detectors(
    inputs: Tensor,
    negatives: Tensor,
    on: Tensor,
    weights: Tensor | None = None,
    level: bool = False,
    alike: bool = False,
    ridge: float = INTERNALS.ridge,
) -> Detectors:
    """A detector for each column of `on`, to score at least 1 on its rows and at most 0 on others.

    The `negatives` are further rows where all are off. `weights` says how much each entry of `on`
    matters. With `level`, a score above 1 is an error too. Detectors that are `alike` share a part
    of their weights.
    """
    inputs, below = torch.cat([inputs, negatives]), (0, 0, 0, len(negatives))
    weights = torch.nn.functional.pad(
        inputs.new_ones(on.shape) if weights is None else weights, below, value=1
    )
    on, basis = torch.nn.functional.pad(on, below), whitening(inputs).T
    is_on = on.any(1, keepdim=True)
    floors = torch.where(on, 1, -torch.inf)
    ceilings = torch.where(on, 1 if level else torch.inf, 0.0)
    scores = fit_between(inputs, basis, floors, ceilings, weights, ridge, is_on[:, 0], alike)
    ones = inputs.new_ones(len(inputs), 1)
    (one,) = fit_between(inputs, basis, ones, ones + ~is_on, ones, 1, is_on[:, 0])
    return Detectors(scores, one)


def fit_between(
    inputs: Tensor,
    basis: Tensor,
    floors: Tensor,
    ceilings: Tensor,
    weights: Tensor,
    ridge: float,
    essential: Tensor,
    alike: bool = False,
) -> Tensor:
    """Ridge regressions whose only errors are scores below their floors or above their ceilings.

    The ridge is on the coordinates of the weights in `basis`.
    """
    count = floors.shape[1]
    mixing = torch.cat([torch.eye(count), torch.ones(count, int(alike))], 1).to(inputs)
    parts = inputs.new_zeros(mixing.shape[1], inputs.shape[1])

    # Regressions that share nothing each take steps of their own length.
    def total(rows: Tensor) -> Tensor:
        return rows.sum() if alike else rows.sum(1, keepdim=True)

    def fit(rows: Tensor, low: Tensor, high: Tensor, weight: Tensor) -> None:
        """By conjugate gradients, for a fixed number of steps so that a GPU is never waited for."""
        scores = linear(mixing @ parts @ basis, rows)
        direction, last, last_size = 0 * parts, 0 * parts, total(parts) + torch.inf
        for _ in range(ITERATIONS):
            errors = weight * _excess(scores, low, high)
            gradient = mixing.T @ (errors @ rows) @ basis.T + ridge * parts
            carried = total(gradient * (gradient - last)) / last_size
            direction = carried.clamp_min(0) * direction - gradient
            last, last_size = gradient, total(gradient.square()) + _TINY
            moves, step = linear(mixing @ direction @ basis, rows), 0 * last_size
            pulls = weight * moves
            stiffness = pulls * moves
            for _ in range(NEWTON_STEPS):
                errors = _excess(scores.addcmul(step, moves), low, high)
                reached = parts + step * direction
                slope = total(pulls * errors) + ridge * total(reached * direction)
                curvature = total(stiffness * (errors != 0)) + ridge * total(direction.square())
                step = step - slope / (curvature + _TINY)
            parts.addcmul_(step, direction)
            scores.addcmul_(step, moves)

    used = essential | (torch.arange(len(inputs), device=inputs.device) % THINNING == 0)
    for _ in range(ROUNDS):
        fit(inputs[used], *(each[used].T.contiguous() for each in (floors, ceilings, weights)))
        errors = _excess(linear(inputs, mixing @ parts @ basis), floors, ceilings)
        used |= (weights * errors.abs()).amax(1) > 0.1
    return mixing @ parts @ basis


def _excess(scores: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return scores - scores.clamp(low, high)
