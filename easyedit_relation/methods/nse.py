"""NSE: targets from the original weights, written to the most active neurons, in rounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor

from ..data.requests import Request
from ..engine.delta import Update
from ..engine.solve import LeastSquares
from ..engine.workspace import Workspace
from .hparams import Fraction
from .locate import LayerProblem, Plan
from .memit import MEMITHyperParams


@dataclass(kw_only=True)
class NSEHyperParams(MEMITHyperParams):
    name = "NSE"

    alg_name: str = "NSE"
    neuron_threshold: Fraction = 0.8
    max_iterations: PositiveInt = 3
    residual_tolerance: Fraction = 0.3

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        plan = Plan(work, requests, self)
        with work.ledger.unedited():
            targets = plan.targets()
        tolerated = self.residual_tolerance * plan.shortfalls(targets).norm(dim=1)
        rows = list(range(len(requests)))
        for _ in range(self.max_iterations):
            for layer, problem in plan.problems(targets[rows], rows):
                work.write(layer, self.solve(problem))
            rows = (plan.shortfalls(targets).norm(dim=1) > tolerated).nonzero()[:, 0].tolist()
            if not rows:
                break

    def solve(self, problem: LayerProblem) -> Update:
        keys = problem.keys
        neurons = active_neurons(keys, self.neuron_threshold)
        spectrum = problem.spectrum.to(keys.device)
        vectors = spectrum.vectors[:, neurons]
        cost = self.mom2_update_weight * (vectors.T * spectrum.values @ vectors)
        if problem.history:
            earlier = problem.history.matrix().to(keys.device)[:, neurons]
            cost += earlier.T @ earlier

        def divide(rows: Tensor) -> Tensor:
            divided = torch.zeros_like(rows, dtype=torch.float64)
            divided[:, neurons] = torch.linalg.solve(cost.double(), rows[:, neurons].double().T).T
            return divided

        system = LeastSquares(keys, problem.directions(divide))
        return system.update(system.fit(problem.residuals))


def active_neurons(keys: Tensor, threshold: float) -> Tensor:
    """The fewest neurons that hold the given share of the keys' total activation."""
    activity, neurons = keys.abs().sum(0).sort(descending=True)
    return neurons[: int((activity.cumsum(0) < threshold * activity.sum()).sum()) + 1]
