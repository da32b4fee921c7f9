"""MEMIT: least squares that pays for moving the values of ordinary text."""

from dataclasses import dataclass
from functools import partial

from pydantic import PositiveFloat

from ..engine.delta import Update
from ..engine.solve import LeastSquares
from . import stock
from .locate import LayerProblem, LocateHyperParams


@dataclass(kw_only=True)
class MEMITHyperParams(LocateHyperParams):
    name = "MEMIT"
    stock_keys = stock.MEMIT

    alg_name: str = "FastMEMIT"
    mom2_update_weight: PositiveFloat = 15_000.0

    def solve(self, problem: LayerProblem) -> Update:
        directions = problem.directions(
            partial(problem.spectrum.divide, scale=self.mom2_update_weight)
        )
        system = LeastSquares(problem.keys, directions)
        return system.update(system.fit(problem.residuals))
