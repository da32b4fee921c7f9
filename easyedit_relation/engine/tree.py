"""Token sequences as a tree, so that a prefix that they share is computed once."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

Tokens = tuple[int, ...]
Item = TypeVar("Item")

ROOT = -1


class TokenTree:
    """Each node is a token in its context. A parent's number is lower than its children's."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self._parents: list[int] = []
        self._children: dict[tuple[int, int, Hashable], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, tokens: Sequence[int], after: int = ROOT, owner: Hashable = None) -> list[int]:
        """The nodes of `tokens` below `after`. Nodes with different owners are never shared."""
        path = []
        for token in tokens:
            node = self._children.setdefault((after, token, owner), len(self))
            if node == len(self):
                self.tokens.append(token)
                self.positions.append(0 if after == ROOT else self.positions[after] + 1)
                self._parents.append(node if after == ROOT else after)
            path.append(node)
            after = node
        return path

    def branch(self, tokens: Sequence[int], start: int, owner: Hashable) -> list[int]:
        """The nodes from position `start` on, which are the owner's. Those before are shared."""
        shared = self.add(tokens[:start])
        return self.add(tokens[start:], shared[-1] if shared else ROOT, owner)

    def truncate(self, size: int) -> None:
        """Drop the nodes that were added after the first `size`."""
        while len(self._children) > size:
            self._children.popitem()
        del self.tokens[size:], self.positions[size:], self._parents[size:]

    def lineages(self, nodes: np.ndarray) -> np.ndarray:
        """A row for each node: itself and its ancestors, padded by repeating the oldest."""
        parents = np.asarray(self._parents)
        generations = [nodes]
        for _ in range(max(self.positions[node] for node in nodes)):
            generations.append(parents[generations[-1]])
        return np.stack(generations, axis=1)


def within_budget(
    items: Iterable[Item], size: Callable[[Item], int], budget: int
) -> Iterator[list[Item]]:
    """Runs of items whose sizes sum to at most the budget. A larger item runs alone."""
    run: list[Item] = []
    used = 0
    for item in items:
        needed = size(item)
        if run and used + needed > budget:
            yield run
            run, used = [], 0
        run.append(item)
        used += needed
    if run:
        yield run


def plant(
    sequences: Sequence[Tokens], budget: int
) -> Iterator[tuple[TokenTree, dict[int, list[int]]]]:
    """Trees of about `budget` nodes, each with the paths of its sequences by their index."""
    tree, paths = TokenTree(), {}
    # Sorting brings sequences that start alike into one tree.
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        paths[index] = tree.add(sequences[index])
        if len(tree) >= budget:
            yield tree, paths
            tree, paths = TokenTree(), {}
    if paths:
        yield tree, paths
