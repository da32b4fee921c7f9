"""Reading a model's states and predictions at chosen tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .network import Network
from .packs import Pack
from .tree import Tokens, plant


@dataclass
class _Part:
    pack: Pack
    hidden: Tensor
    rows: Tensor


class LayerReader:
    """Reads at the last token of each sequence, while an edit works its way up the layers."""

    def __init__(self, network: Network, sequences: Sequence[Tokens]) -> None:
        self._parts: list[_Part] = []
        self._settled = 0
        order: list[int] = []
        for tree, paths in plant(sequences, network.token_budget):
            pack = Pack(network, tree)
            rows = torch.tensor([path[-1] for path in paths.values()], device=network.device)
            self._parts.append(_Part(pack, pack.embeddings, rows))
            order += paths
        self._unsort = torch.tensor(order, device=network.device).argsort()

    def settle(self, layer: int) -> None:
        """Run the blocks below `layer` for the last time: their weights will not change."""
        for part in self._parts:
            part.hidden = part.pack.run(part.hidden, range(self._settled, layer))
        self._settled = layer

    def inputs(self, layer: int, module: str) -> Tensor:
        """What a module of that layer reads."""
        layers = range(self._settled, layer + 1)
        inputs = [p.pack.inputs(p.hidden, layers, [module])[0][p.rows] for p in self._parts]
        return torch.cat(inputs)[self._unsort]

    def outputs(self, layer: int) -> Tensor:
        layers = range(self._settled, layer + 1)
        outputs = [part.pack.run(part.hidden, layers, part.rows) for part in self._parts]
        return torch.cat(outputs)[self._unsort].float()


@dataclass(frozen=True)
class Likelihood:
    """How the model rates each token of an answer, given the tokens before it."""

    log_probs: list[float]
    is_greedy: list[bool]


def likelihoods(network: Network, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Likelihood]:
    """Teacher-forced scores of (prompt, answer) pairs."""
    found = {}
    sequences = [prompt + answer[:-1] for prompt, answer in pairs]
    for tree, paths in plant(sequences, network.token_budget):
        rows = [node for i, path in paths.items() for node in path[len(pairs[i][0]) - 1 :]]
        labels = [token for i in paths for token in pairs[i][1]]
        pack = Pack(network, tree)
        only, wanted = torch.tensor([rows, labels], device=network.device)
        scores = _score(network, pack.run(pack.embeddings, range(network.depth), only), wanted)
        for index in paths:
            log_probs, is_greedy = zip(*(next(scores) for _ in pairs[index][1]), strict=True)
            found[index] = Likelihood(list(log_probs), list(is_greedy))
    return [found[index] for index in range(len(pairs))]


def _score(network: Network, hidden: Tensor, labels: Tensor) -> Iterator[tuple[float, bool]]:
    step = network.token_budget // 4
    for states, wanted in zip(hidden.split(step), labels.split(step), strict=True):
        logits = network.logits(states)
        log_probs = logits.log_softmax(1).gather(1, wanted[:, None])[:, 0]
        yield from zip(log_probs.tolist(), (logits.argmax(1) == wanted).tolist(), strict=True)
