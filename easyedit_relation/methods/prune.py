"""PRUNE: MEMIT, with the large singular values of the accumulated update damped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from ..data.requests import Request
from ..engine.delta import Update
from ..engine.workspace import Workspace
from .memit import MEMITHyperParams


@dataclass(kw_only=True)
class PRUNEHyperParams(MEMITHyperParams):
    name = "PRUNE"

    alg_name: str = "PRUNE"
    log_base: Annotated[float, Field(gt=1)] = math.e

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        ledger, recording = work.ledger, work.recording
        # The paper damps once, after the last edit. So each batch starts from the undamped sum.
        for batch in ledger.batches[-1:]:
            for name, earlier in batch.provisional.items():
                recording.write(name, Update(earlier.left, -earlier.right))
        super().edit(work, requests)
        for name in map(work.network.projection, self.layers_of(work.network)):
            if ("largest singular value", name) not in ledger.constants:
                largest = float(torch.linalg.matrix_norm(ledger.original(name), ord=2))
                ledger.constants["largest singular value", name] = largest
            ceiling = ledger.constants["largest singular value", name]
            correction = damping(ledger.delta[name].dense(), ceiling, self.log_base)
            recording.write(name, correction)
            recording.batch.provisional += {name: correction}


def damping(change: Tensor, ceiling: float, log_base: float) -> Update:
    """What to add to `change` so that singular values above the ceiling grow logarithmically."""
    left, values, right = torch.linalg.svd(change, full_matrices=False)
    large = values > ceiling
    damped = (values[large] / ceiling).log() / math.log(log_base) + ceiling
    return Update(left[:, large] * (damped - values[large]).clamp_max(0), right[large])
