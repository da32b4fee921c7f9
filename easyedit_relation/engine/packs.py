"""Running some nodes of a token tree through some of the model's blocks.

The nodes are cut into rows of equal length, wherever the cuts fall, so nothing is padded but
the last row. Attention gets, for each row, just the keys and values of its nodes' ancestors.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .network import Network
from .tree import TokenTree

#: Longer rows waste attention on strangers; shorter ones fetch shared ancestors more often.
ROW_LENGTH = 32


class Memory:
    """The attention keys and values of nodes that have run, for their descendants to use."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.stores: dict[tuple[int, str], Tensor] = {}

    def branch(self, layers: range) -> "Memory":
        """A memory that shares this one's stores, except in `layers`, where it starts empty."""
        branch = Memory(self._capacity)
        branch.stores = {place: s for place, s in self.stores.items() if place[0] not in layers}
        return branch

    def write(self, place: tuple[int, str], nodes: Tensor, states: Tensor) -> Tensor:
        if place not in self.stores:
            self.stores[place] = states.new_empty(self._capacity, *states.shape[1:])
        store = self.stores[place]
        return store.index_copy_(0, nodes.to(store.device), states.to(store.dtype))


class Pack:
    """Nodes that run together. Ancestors outside the pack must be in `memory`.

    Hidden states go in and come out with one row for each node, in the order of `nodes`.
    """

    def __init__(
        self,
        network: Network,
        tree: TokenTree,
        nodes: Sequence[int] | None = None,
        memory: Memory | None = None,
        remember: bool = False,
        row_length: int | None = None,
    ) -> None:
        self._network = network
        own = np.arange(len(tree)) if nodes is None else np.asarray(nodes)
        lineages = tree.lineages(own)
        count = -(-len(own) // (row_length or max(ROW_LENGTH, lineages.shape[1])))
        # As short as so many rows can be, which leaves the last one least to pad.
        length = -(-len(own) // count)
        grid = np.minimum(np.arange(count * length), len(own) - 1).reshape(count, length)
        visible, slots = _visible_nodes(lineages[grid])

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(network.device)

        shape = (*grid.shape, visible.shape[1])
        mask = torch.full(shape, -torch.inf, dtype=network.dtype, device=network.device)
        mask.scatter_(2, tensor(slots), 0.0)
        embeddings, self._calls = network.plan(
            tensor(np.asarray(tree.tokens)[own][grid]),
            tensor(np.asarray(tree.positions)[own][grid]),
            mask[:, None],
            _Attendees(own, visible, memory, remember, network.device),
        )
        self._grid = tensor(grid)
        self.embeddings = embeddings.flatten(0, 1)[: len(own)]

    def run(self, hidden: Tensor, layers: range, only: Tensor | None = None) -> Tensor:
        """The states after `layers`: of every node, or of the rows that `only` lists."""
        count = len(hidden)
        hidden = hidden[self._grid]
        for layer in layers:
            args, kwargs = self._calls[layer]
            trim = only is not None and layer == layers[-1]
            with _computing_only(self._network.mlp(layer), only) if trim else nullcontext():
                hidden = _first(self._network.blocks[layer](hidden, *args, **kwargs))
        hidden = hidden.flatten(0, 1).to(self._network.device)
        return hidden[:count] if only is None else hidden[only]

    def inputs(self, hidden: Tensor, layers: range, names: Sequence[str]) -> list[Tensor]:
        """What each of the named modules reads. The pass ends at the last of them."""
        network, unread = self._network, set(names)

        def stop_at_last(output: Any, layer: str) -> Any:
            unread.discard(layer)
            if not unread:
                raise _AllRead
            return output

        options = {"retain_input": True, "retain_output": False, "edit_output": stop_at_last}
        with network.tracer(network.model, names, **options) as seen, suppress(_AllRead):
            self.run(hidden, layers)
        inputs = (_first(seen[name].input).flatten(0, -2)[: len(hidden)] for name in names)
        return [rows.to(network.device, torch.float32) for rows in inputs]


class _AllRead(Exception):
    pass


def _first(values: Tensor | tuple[Any, ...]) -> Tensor:
    """The hidden states, among what a block takes or gives."""
    return values[0] if isinstance(values, tuple) else values


def _visible_nodes(lineages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct nodes in each row's lineages, and each entry's index among them."""
    flat = lineages.reshape(len(lineages), -1)
    order = flat.argsort(axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    ranks = (np.diff(ordered, axis=1, prepend=ordered[:, :1]) != 0).cumsum(axis=1)
    visible = np.repeat(ordered[:, :1], ranks.max() + 1, axis=1)
    np.put_along_axis(visible, ranks, ordered, axis=1)
    slots = np.empty_like(flat)
    np.put_along_axis(slots, order, ranks, axis=1)
    return visible, slots.reshape(lineages.shape)


class _Attendees:
    """Stands in for transformers' key-value cache, and gives each row what it may attend to."""

    def __init__(
        self,
        nodes: np.ndarray,
        visible: np.ndarray,
        memory: Memory | None,
        remember: bool,
        device: torch.device,
    ) -> None:
        self._memory, self._remember, self._shape = memory, remember, visible.shape
        outside = np.setdiff1d(visible, nodes)
        if not remember:
            index_of = np.empty(visible.max() + 1, dtype=np.int64)
            index_of[np.concatenate([nodes, outside])] = np.arange(len(nodes) + len(outside))
            visible = index_of[visible]
        self._nodes, self._outside, self._visible = (
            torch.from_numpy(array.ravel()).to(device) for array in (nodes, outside, visible)
        )

    def update(
        self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        return self._gather(keys, (layer, "keys")), self._gather(values, (layer, "values"))

    def _gather(self, states: Tensor, place: tuple[int, str]) -> Tensor:
        pool = states.transpose(1, 2).flatten(0, 1)[: len(self._nodes)]
        if self._memory and self._remember:
            pool = self._memory.write(place, self._nodes, pool)
        elif self._memory and len(self._outside):
            earlier = self._memory.stores[place].index_select(0, self._outside.to(pool.device))
            pool = torch.cat([pool, earlier.to(pool.dtype)])
        chosen = pool.index_select(0, self._visible.to(pool.device))
        return chosen.to(states.dtype).unflatten(0, self._shape).transpose(1, 2)


@contextmanager
def _computing_only(mlp: nn.Module, rows: Any) -> Iterator[None]:
    """Spare a last block's MLP the rows that nobody will read."""
    rows = rows.unique()
    shapes: list[torch.Size] = []

    def narrow(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        shapes.append(inputs[0].shape)
        return (inputs[0].flatten(0, 1)[rows.to(inputs[0].device)], *inputs[1:])

    def widen(_: nn.Module, __: Any, output: Tensor) -> Tensor:
        blank = output.new_zeros(shapes[0]).flatten(0, 1)
        return blank.index_copy(0, rows.to(output.device), output).view(shapes[0])

    with mlp.register_forward_pre_hook(narrow), mlp.register_forward_hook(widen):
        yield
