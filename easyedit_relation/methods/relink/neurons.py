"""Taking over MLP neurons: freeing the least useful ones, and wiring what they read and write."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ...data.errors import InputError
from ...engine.delta import Update, matrix_of
from ...engine.network import Network
from ...engine.statistics import Statistics
from ...engine.workspace import Workspace

#: Scores are scaled by this, so that GELU and SiLU act as a sharp threshold.
GAIN = 12.0
#: No more of a layer's neurons than this are ever taken.
MAX_SHARE = 0.75


def input_modules(network: Network, layer: int) -> list[str]:
    """The MLP's first matrices: one, or a gate and then the matrix that it multiplies."""
    mlp, _, projection = network.projection(layer).rpartition(".")
    children = network.mlp(layer).named_children()
    linear = (name for name, child in children if isinstance(child, nn.Linear | Conv1D))
    return [f"{mlp}.{name}" for name in linear if name != projection]


@dataclass(frozen=True)
class Switches:
    """Neurons of one layer, and how their activations add up to the levels of switches."""

    layer: int
    neurons: list[int]
    #: Neurons by switches.
    mixing: Tensor

    def levels(self, keys: Tensor) -> Tensor:
        return keys[..., self.neurons].float() @ self.mixing.to(keys.device)

    def update(self, outputs: Tensor, width: int) -> Update:
        """The change that makes each switch add its row of `outputs` to the MLP's output."""
        right = outputs.new_zeros(len(outputs), width)
        right[:, self.neurons] = self.mixing.T.to(right)
        return Update(outputs.T, right)


class NeuronPool:
    """Which neurons are ours. It is kept in the ledger, so it follows undo, save and load."""

    def __init__(self, work: Workspace, statistics: Statistics) -> None:
        self._work, self._statistics = work, statistics
        notes = work.ledger.notes.get("relink neurons", {"taken": {}, "spare": {}})
        self._taken, self._spare = (
            {int(layer): list(neurons) for layer, neurons in notes[kind].items()}
            for kind in ("taken", "spare")
        )
        work.recording.batch.notes["relink neurons"] = {"taken": self._taken, "spare": self._spare}

    def in_use(self, layer: int) -> int:
        return len(self._taken.get(layer, [])) - len(self._spare.get(layer, []))

    def room(self, layer: int) -> int:
        return int(MAX_SHARE * self._work.network.key_size) - self.in_use(layer)

    def ramps(self, layer: int, scores: Tensor, one: Tensor) -> Switches:
        """A neuron for each row of `scores`, whose level is that score where it is positive."""
        neurons = self._wire(layer, scores, one)
        return Switches(layer, neurons, torch.eye(len(scores), device=scores.device) / GAIN)

    def steps(self, layer: int, scores: Tensor, one: Tensor) -> Switches:
        """Two neurons for each row, whose difference is that score clamped to [0, 1]."""
        neurons = self._wire(layer, torch.cat([scores, scores - one]), one)
        identity = torch.eye(len(scores), device=scores.device) / GAIN
        return Switches(layer, neurons, torch.cat([identity, -identity]))

    def gates(
        self, layer: int, openings: Tensor, signals: Tensor, owners: Sequence[int], one: Tensor
    ) -> Switches:
        """A neuron for each opening and each signal, which passes while its owner's is positive."""
        neurons = self._wire(layer, torch.cat([openings, openings[owners] + signals]), one)
        identity = torch.eye(len(signals), device=signals.device)
        return Switches(layer, neurons, torch.cat([-_rows(owners, openings.T).T, identity]) / GAIN)

    def release(self, places: Sequence[tuple[int, int]]) -> None:
        """Silence neurons of ours, given as (layer, neuron), and keep them for later edits."""
        for layer in {layer for layer, _ in places}:
            neurons = [neuron for home, neuron in places if home == layer]
            matrix = matrix_of(self._work.network.model, self._work.network.projection(layer))
            self._work.write(layer, Update(-matrix[:, neurons].float(), _rows(neurons, matrix)))
            self._spare[layer] += neurons

    def _wire(self, layer: int, scores: Tensor, one: Tensor) -> list[int]:
        network, spare = self._work.network, self._spare.setdefault(layer, [])
        if len(scores) > len(spare):
            spare += self._free(layer, len(scores) - len(spare))
        neurons = [spare.pop() for _ in scores]

        # A gated MLP multiplies each activation by a second reading, which is made a constant 1.
        readings = iter([GAIN * scores, one.expand_as(scores)])
        for name in input_modules(network, layer):
            matrix = matrix_of(network.model, name)
            bias = network.model.get_submodule(name).bias
            for offset in range(0, len(matrix), network.key_size):
                rows = [offset + neuron for neuron in neurons]
                change = next(readings) - matrix[rows].to(scores)
                if bias is not None:
                    change -= bias[rows, None].to(scores) * one
                self._work.recording.write(name, Update(_rows(rows, matrix.T).T.to(change), change))
        return neurons

    def _free(self, layer: int, count: int) -> list[int]:
        """Prune by Optimal Brain Surgeon: the other neurons take over what the pruned ones did."""
        network, taken = self._work.network, self._taken.setdefault(layer, [])
        if len(taken) + count > MAX_SHARE * network.key_size:
            raise InputError(
                f"layer {layer} has no room for {count} more neurons; give Relink more layers"
            )
        matrix = matrix_of(network.model, network.projection(layer)).float()
        spectrum = self._statistics.spectra([layer])[layer].to(matrix.device)
        root = spectrum.vectors.T * (spectrum.values + 1e-3 * spectrum.values.mean()).rsqrt()
        # root @ root.T is the inverse moment. This makes it that of the neurons that remain.
        basis = torch.linalg.qr(root[taken].T).Q
        root -= root @ basis @ basis.T
        harm = matrix.square().sum(0) / root.square().sum(1)
        harm[taken] = torch.inf
        chosen = harm.topk(count, largest=False).indices.tolist()

        inverse = (root[chosen] @ root.T).double()
        inverse[:, taken] = 0
        shares = torch.linalg.solve(inverse[:, chosen], inverse).float()
        self._work.write(layer, Update(-matrix[:, chosen], shares))
        taken += chosen
        return chosen


def _rows(indices: Sequence[int], matrix: Tensor) -> Tensor:
    """Rows of the identity, which pick those columns of `matrix`."""
    chosen = torch.tensor(indices, device=matrix.device)
    return nn.functional.one_hot(chosen, matrix.shape[1]).float()
