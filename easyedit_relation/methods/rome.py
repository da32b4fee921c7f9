"""ROME: a rank-one update to one layer for each request in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import PositiveFloat

from ..data.requests import Request
from ..engine.delta import Update
from ..engine.network import Network
from ..engine.workspace import Workspace
from .locate import LayerProblem, LocateHyperParams, Plan


@dataclass(kw_only=True)
class ROMEHyperParams(LocateHyperParams):
    name = "ROME"

    alg_name: str = "FastROME"
    clamp_norm_factor: PositiveFloat = 4.0

    def layers_of(self, network: Network) -> list[int]:
        return super().layers_of(network)[-1:]

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        for request in requests:
            super().edit(work, [request])
        work.recording.batch.collided = Plan(work, requests, self).collisions()

    def solve(self, problem: LayerProblem) -> Update:
        direction = problem.spectrum.divide(problem.keys, 1)
        return Update(problem.residuals.T, direction / (direction * problem.keys).sum())
