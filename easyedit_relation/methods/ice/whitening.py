"""Coordinates for the keys in which a change hardly reaches the directions that other text uses."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...engine.network import Network
from ...engine.packs import Pack
from ...engine.solve import Spectrum
from ...engine.tree import Tokens, plant

#: Relative to the mean eigenvalue.
RIDGE = 0.1


def whitening(network: Network, layers: Sequence[int], texts: Sequence[Tokens]) -> list[Tensor]:
    """For each layer (C + ridge)^(-1/2), where C is the second moment of the texts' keys."""
    names, moments = [network.projection(layer) for layer in layers], dict[str, Tensor]()
    for tree, _ in plant(texts, network.token_budget):
        pack = Pack(network, tree)
        read = pack.inputs(pack.embeddings, range(layers[-1] + 1), names)
        with torch.autocast(network.device.type, enabled=False):
            # At one length, since a text's first token has a huge key.
            for name, keys in zip(names, map(normalize, read), strict=True):
                moments[name] = moments.get(name, 0) + keys.T @ keys
    with torch.autocast(network.device.type, enabled=False):
        return [_inverse_root(Spectrum.of(moment)) for moment in moments.values()]


def _inverse_root(spectrum: Spectrum) -> Tensor:
    scales = (spectrum.values / spectrum.values.mean() + RIDGE).rsqrt()
    return spectrum.vectors.T * scales @ spectrum.vectors
