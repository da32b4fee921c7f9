"""Whether a second moment could be that of a layer, judged by a few hundred of its keys."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .moments import Moment
from .solve import Spectrum

SAMPLE_PASSAGES = 8
#: docs/methods.md has the figures of right and wrong statistics on either side of these.
MIN_CORRELATION, MAX_DISTANCE = 0.2, 1.75
#: Any prose has the commonest tokens, so their keys are near, if the model is the same.
_NEAREST_SHARE = 0.05


@dataclass(frozen=True)
class Fit:
    #: Between the logarithms of each neuron's mean square in the moment and in the keys.
    correlation: float
    #: The squared Mahalanobis distance of the nearest keys. The corpus's own keys average 1.
    distance: float

    def is_good(self, of_prose: bool) -> bool:
        """The keys are of prose, so they are far from a corpus such as code in any model."""
        is_near = self.distance <= MAX_DISTANCE or not of_prose
        return self.correlation >= MIN_CORRELATION and is_near


def fit_of(moment: Moment, spectrum: Spectrum, keys: Tensor) -> Fit:
    width = keys.shape[1]
    squares = torch.stack([moment.total.diagonal() / moment.count, keys.square().mean(0)])
    # A neuron that never fires would otherwise outweigh the rest.
    floors = 1e-3 * squares.median(1, keepdim=True).values + torch.finfo(squares.dtype).tiny
    distances = (spectrum.divide(keys, width) * keys).sum(1)
    # Under a moment of few tokens, all further keys look more distant by this much.
    correction = 1 - width / moment.count
    return Fit(
        float((squares + floors).log().corrcoef()[0, 1]),
        correction * float(distances.quantile(_NEAREST_SHARE)),
    )
