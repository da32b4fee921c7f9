"""Taking over MLP neurons: freeing the least useful ones, and wiring what they read and write."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...data.errors import InputError
from ...engine.delta import Update, matrix_of
from ...engine.statistics import Statistics
from ...engine.workspace import Workspace
from .calibration import Calibration, input_modules
from .pruning import prune

#: Scores are scaled by this, so that GELU and SiLU act as a sharp threshold.
GAIN = 12.0
#: A neuron whose mean input in ordinary text is lower than this is a switch that seldom comes on.
DORMANT = -3.5
#: No more of a layer's neurons than this are ever taken.
MAX_SHARE = 0.75
_NOTE = "relink neurons"


class NeuronPool:
    """Which neurons are ours. It is kept in the ledger, so it follows undo, save and load."""

    def __init__(self, work: Workspace, statistics: Statistics) -> None:
        self._work, self._statistics = work, statistics
        notes = work.ledger.notes.get(_NOTE, {"taken": {}, "spare": {}})
        self._taken, self._spare = (
            {int(layer): list(neurons) for layer, neurons in notes[kind].items()}
            for kind in ("taken", "spare")
        )
        work.recording.batch.notes[_NOTE] = {"taken": self._taken, "spare": self._spare}
        self._dormant: dict[int, set[int]] = {}
        #: The neurons that each subject has been given in this batch, as (layer, neuron).
        self.owned: dict[str, list[tuple[int, int]]] = defaultdict(list)

    def in_use(self, layer: int) -> int:
        return len(self._taken.get(layer, [])) - len(self._spare.get(layer, []))

    def room(self, layer: int) -> int:
        foreign = self._dormant.get(layer, set()).difference(self._taken.get(layer, ()))
        return int(MAX_SHARE * self._work.network.key_size) - self.in_use(layer) - len(foreign)

    def reserve(self, layer: int, count: int, calibration: Calibration, keys: Tensor) -> None:
        """Have so many neurons of the layer free. The `keys` count as much as all ordinary text."""
        if not keys.isfinite().all():
            raise FloatingPointError(f"layer {layer}'s keys are not finite; the batch was undone")
        spare = self._spare.setdefault(layer, [])
        self._dormant[layer] = self._find_dormant(layer, calibration)
        if count > len(spare):
            spare += self._free(layer, count - len(spare), keys)

    def ramps(
        self, layer: int, scores: Tensor, one: Tensor, values: Tensor, subjects: Sequence[str]
    ) -> None:
        """A neuron for each row of `scores`, which adds its value times that score, if positive."""
        network = self._work.network
        neurons = [self._spare[layer].pop() for _ in scores]
        for subject, neuron in zip(subjects, neurons, strict=True):
            self.owned[subject].append((layer, neuron))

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
        projection = matrix_of(network.model, network.projection(layer))
        self._work.write(layer, Update(values.T / GAIN, _rows(neurons, projection)))

    def steps(
        self, layer: int, scores: Tensor, one: Tensor, values: Tensor, subjects: Sequence[str]
    ) -> None:
        """The same with the score clamped to [0, 1], which is the difference of two ramps."""
        pairs = torch.cat([scores, scores - one])
        self.ramps(layer, pairs, one, torch.cat([values, -values]), [*subjects, *subjects])

    def release(self, places: Sequence[tuple[int, int]]) -> None:
        """Silence neurons of ours, given as (layer, neuron), and keep them for later edits."""
        for layer in {layer for layer, _ in places}:
            neurons = [neuron for home, neuron in places if home == layer]
            matrix = matrix_of(self._work.network.model, self._work.network.projection(layer))
            self._work.write(layer, Update(-matrix[:, neurons].float(), _rows(neurons, matrix)))
            self._spare[layer] += neurons

    def _find_dormant(self, layer: int, calibration: Calibration) -> set[int]:
        """Ordinary text cannot show what these are for. In a merged model they hold our edits."""
        network = self._work.network
        module = network.model.get_submodule(input_modules(network, layer)[0])
        typical = module(calibration.inputs.mean(0, keepdim=True).to(module.weight))[0]
        return set((typical[: network.key_size] < DORMANT).nonzero()[:, 0].tolist())

    def _free(self, layer: int, count: int, keys: Tensor) -> list[int]:
        network, taken = self._work.network, self._taken.setdefault(layer, [])
        spared = sorted({*taken, *self._dormant[layer]})
        if len(spared) + count > MAX_SHARE * network.key_size:
            raise InputError(f"layer {layer} has no room for {count} more of Relink's neurons")
        matrix = matrix_of(network.model, network.projection(layer)).float()
        moment = self._statistics.moment(layer).to(matrix.device)
        moment.addmm_(keys.T.to(moment), keys.to(moment), alpha=1 / len(keys))
        chosen, shares = prune(matrix, moment, count, spared)
        self._work.write(layer, Update(-matrix[:, chosen], shares))
        taken += chosen
        return chosen


def _rows(indices: Sequence[int], matrix: Tensor) -> Tensor:
    """Rows of the identity, which pick those columns of `matrix`."""
    chosen = torch.tensor(indices, device=matrix.device)
    return nn.functional.one_hot(chosen, matrix.shape[1]).float()
