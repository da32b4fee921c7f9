"""Linear detectors on what an MLP reads: each scores 1 where its neuron is to be on, else 0."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...engine.kernels import linear
from .internals import INTERNALS

#: A fit starts from one in so many of the rows, and then takes in those that it gets wrong.
THINNING, ROUNDS = 8, 3
ITERATIONS, POLISHING = 30, 15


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
    on, whitener = torch.nn.functional.pad(on, below), whitening(inputs)
    whitened, is_on = linear(inputs, whitener.T), on.any(1, keepdim=True)
    floors = torch.where(on, 1, -torch.inf)
    ceilings = torch.where(on, 1 if level else torch.inf, 0.0)
    scores = fit_between(whitened, floors, ceilings, weights, ridge, is_on[:, 0], alike)
    ones = inputs.new_ones(len(inputs), 1)
    (one,) = fit_between(whitened, ones, ones + ~is_on, ones, INTERNALS.ridge, is_on[:, 0])
    return Detectors(scores @ whitener.T, whitener @ one)


def fit_between(
    inputs: Tensor,
    floors: Tensor,
    ceilings: Tensor,
    weights: Tensor,
    ridge: float,
    essential: Tensor,
    alike: bool = False,
) -> Tensor:
    """Ridge regressions whose only errors are scores below their floors or above their ceilings."""
    count = floors.shape[1]
    mixing = torch.cat([torch.eye(count), torch.ones(count, int(alike))], 1).to(inputs)
    parts = inputs.new_zeros(mixing.shape[1], inputs.shape[1])

    def errors(rows: Tensor, low: Tensor, high: Tensor) -> Tensor:
        scores = linear(rows, mixing @ parts)
        return scores.sub_(scores.clamp(low, high))

    def fit(rows: Tensor, low: Tensor, high: Tensor, weight: Tensor) -> None:
        def loss() -> Tensor:
            error = errors(rows, low, high)
            weighted = weight * error
            parts.grad = mixing.T @ (weighted.T @ rows) + ridge * parts
            return ((weighted * error).sum() + ridge * parts.square().sum()) / 2

        _minimise(parts, loss)

    used = essential | (torch.arange(len(inputs), device=inputs.device) % THINNING == 0)
    for _ in range(ROUNDS):
        fit(inputs[used], floors[used], ceilings[used], weights[used])
        used |= (weights * errors(inputs, floors, ceilings).abs()).amax(1) > 0.1
    return mixing @ parts


def _minimise(parameter: Tensor, loss: Callable[[], Tensor]) -> None:
    """By L-BFGS. `loss` also sets the parameter's gradient."""

    def slope() -> Tensor:
        loss()
        return torch.linalg.vector_norm(parameter.grad)

    optimiser = torch.optim.LBFGS(
        [parameter], max_iter=ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )
    optimiser.step(loss)
    # A line search stalls where rounding hides the loss's fall. Steps that need only the gradient
    # go on from there, so that the result does not depend on how sums were rounded.
    rough, steepness = parameter.clone(), slope()
    optimiser.param_groups[0].update(line_search_fn=None, max_iter=POLISHING, tolerance_change=0)
    optimiser.step(loss)
    parameter.copy_(torch.where(slope() < steepness, parameter, rough))
