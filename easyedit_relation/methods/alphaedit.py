"""AlphaEdit: least squares within the directions that ordinary text does not use."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from ..engine.delta import Update
from ..engine.solve import LeastSquares, null_space_directions
from . import stock
from .locate import LayerProblem, LocateHyperParams


@dataclass(kw_only=True)
class AlphaEditHyperParams(LocateHyperParams):
    name = "AlphaEdit"
    stock_keys = stock.ALPHAEDIT

    alg_name: str = "FastAlphaEdit"
    nullspace_threshold: PositiveFloat = 2e-2
    L2: PositiveFloat = 10.0
    beta: NonNegativeFloat = 1.0

    def solve(self, problem: LayerProblem) -> Update:
        system = LeastSquares(problem.keys, self.directions(problem))
        return system.update(system.fit(problem.residuals))

    def directions(self, problem: LayerProblem) -> Tensor:
        space = problem.spectrum.null_space(self.nullspace_threshold)
        return problem.directions(
            lambda keys: null_space_directions(keys, space, problem.history, self.L2, self.beta)
        )
