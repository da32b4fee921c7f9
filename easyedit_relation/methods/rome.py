"""ROME: a rank-one update for each request in turn, to each layer in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from ..data.errors import InputError
from ..data.requests import Request
from ..engine.delta import Update
from ..engine.network import Network
from ..engine.solve import Spectrum
from ..engine.workspace import Workspace
from .locate import LayerProblem, LocateHyperParams, Plan
from .prefixes import of_lengths

LengthAndCount = Annotated[list[PositiveInt], Field(min_length=2, max_length=2)]


class _Identity(Spectrum):
    """Stands for the second moment where all directions count alike."""

    def __init__(self) -> None:
        super().__init__(torch.empty(0), torch.empty(0))

    def divide(self, keys: Tensor, scale: float) -> Tensor:
        return keys / scale


@dataclass(kw_only=True)
class ROMEHyperParams(LocateHyperParams):
    name = "ROME"

    alg_name: str = "FastROME"
    clamp_norm_factor: PositiveFloat = 4.0
    mom2_adjustment: bool = True
    context_template_length_params: list[LengthAndCount] | None = None

    def layers_of(self, network: Network) -> list[int]:
        return self.layers or super().layers_of(network)[-1:]

    def check_settings(self, network: Network) -> None:
        super().check_settings(network)
        if self.context_prefixes is not None and self.context_template_length_params is not None:
            raise InputError("give context_prefixes or context_template_length_params, not both")

    def spectra(self, work: Workspace) -> dict[int, Spectrum]:
        if self.mom2_adjustment:
            return super().spectra(work)
        return dict.fromkeys(self.layers_of(work.network), _Identity())

    def prefixes(self, work: Workspace) -> list[str]:
        if self.context_template_length_params is None:
            return super().prefixes(work)
        return of_lengths(work, self.context_template_length_params, self.seed)

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        by_layer = [replace(self, layers=[layer]) for layer in self.layers_of(work.network)]
        for request in requests:
            for hparams in by_layer:
                LocateHyperParams.edit(hparams, work, [request])
        work.recording.batch.collided = Plan(work, requests, self).collisions()

    def solve(self, problem: LayerProblem) -> Update:
        direction = problem.directions(lambda keys: problem.spectrum.divide(keys, 1)).float()
        return Update(problem.residuals.T, direction / (direction * problem.keys).sum())
