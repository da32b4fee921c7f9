"""RECT: MEMIT's update, with only the entries that change their weight most, relatively."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..data.requests import Request
from ..engine.delta import Update, matrix_of
from ..engine.workspace import Workspace
from .hparams import Fraction
from .memit import MEMITHyperParams


@dataclass(kw_only=True)
class RECTHyperParams(MEMITHyperParams):
    name = "RECT"

    alg_name: str = "RECT"
    keep_fraction: Fraction = 0.4

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        super().edit(work, requests)
        recording = work.recording
        for name, update in list(recording.batch.delta.items()):
            change = update.to(matrix_of(work.network.model, name).device).dense()
            kept = sparsify(change, recording.replaced[name].to(change), self.keep_fraction)
            recording.write(name, Update(None, kept - change))


def sparsify(change: Tensor, weight: Tensor, keep_fraction: float) -> Tensor:
    relative = (change / weight).abs().nan_to_num(nan=0)
    dropped = round((1 - keep_fraction) * change.numel())
    return change * (relative > relative.flatten().kthvalue(dropped).values) if dropped else change
