"""Reading every token of some texts, while neurons are wired from the lowest layer up."""

from collections.abc import Sequence
from copy import copy

import torch
from torch import Tensor

from ...engine.hardware import Precision, fast_products
from ...engine.network import Network
from ...engine.packs import Pack
from ...engine.tree import Tokens, plant
from .calibration import input_modules


class TextReader:
    def __init__(self, network: Network, texts: Sequence[Tokens], precision: Precision) -> None:
        self.texts, self._network, self._precision, self._layer = texts, network, precision, 0
        self._packs: list[Pack] = []
        #: The row of each token of each text. Texts that start alike share rows.
        self.rows: dict[int, list[int]] = {}
        size = 0
        for tree, paths in plant(texts, network.token_budget):
            self._packs.append(Pack(network, tree))
            self.rows |= {text: [size + node for node in path] for text, path in paths.items()}
            size += len(tree)
        self._states = [pack.embeddings for pack in self._packs]

    def inputs(self, layer: int) -> Tensor:
        """What the layer's MLP reads. The reader then takes the layers below it to be final."""
        return self._read(layer, input_modules(self._network, layer)[0])

    def keys(self, layer: int) -> Tensor:
        """The same for its projection."""
        return self._read(layer, self._network.projection(layer))

    def _read(self, layer: int, name: str) -> Tensor:
        below, own, module = range(self._layer, layer), range(layer, layer + 1), [name]
        with fast_products(self._network.blocks[self._layer : layer + 1], self._precision):
            states = [p.run(s, below) for p, s in zip(self._packs, self._states, strict=True)]
            found = [p.inputs(s, own, module)[0] for p, s in zip(self._packs, states, strict=True)]
        self._states, self._layer = states, layer
        return torch.cat(found)

    def preview(self, layer: int) -> Tensor:
        """The same, while the reader stays where it is."""
        return copy(self).inputs(layer)
