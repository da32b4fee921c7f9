"""Repeated passes over one tree, where only some nodes change, and only from some layer up."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

import torch

from .network import Network
from .packs import Memory, Pack
from .tree import TokenTree, within_budget

Item = TypeVar("Item")

#: A tree whose constant states are kept may be this many times the size of a pass.
TREE_BUDGETS = 12


class Frontier:
    """Keeps what is constant: the states below `layer`, and all of the nodes that do not move."""

    def __init__(
        self, network: Network, tree: TokenTree, moving: Collection[int], layer: int
    ) -> None:
        self._network, self._tree = network, tree
        self.layers = range(layer, network.depth)
        whole = Pack(network, tree)
        self.states = whole.run(whole.embeddings, range(layer))
        self._memory = Memory(len(tree))
        if constant := sorted(set(range(len(tree))) - set(moving)):
            pack = Pack(network, tree, constant, self._memory, remember=True)
            pack.run(self.states[constant], self.layers, torch.tensor([0], device=network.device))

    def pack(self, nodes: Sequence[int]) -> Pack:
        return Pack(self._network, self._tree, nodes, self._memory)


def even_passes(
    network: Network, items: Sequence[Item], size: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Passes of about equal size, because a small last one would use the matrix units badly."""
    sizes = list(map(size, items))
    passes = -(-sum(sizes) // network.token_budget)
    return within_budget(items, size, sum(sizes) // passes + max(sizes))
