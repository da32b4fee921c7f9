"""Reading a model's states and predictions at chosen tokens."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import torch
from torch import Tensor

from .network import Network
from .packs import Pack
from .tree import Tokens, TokenTree, plant

#: Keeps a ratio of two probabilities finite, even for a wrecked model.
_LOG_FLOOR = -300.0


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

    def fork(self) -> "LayerReader":
        """A reader that starts from where this one is, and leaves it there."""
        forked = copy(self)
        forked._parts = list(map(copy, self._parts))
        return forked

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
    likeliest: list[int]
    answer: Tokens

    @property
    def is_greedy(self) -> list[bool]:
        return [ours == theirs for ours, theirs in zip(self.likeliest, self.answer, strict=True)]

    @property
    def probability(self) -> float:
        """For each token: the geometric mean."""
        return math.exp(max(fmean(self.log_probs), _LOG_FLOOR))


def likelihoods(network: Network, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Likelihood]:
    """Teacher-forced scores of (prompt, answer) pairs."""
    return network.team.map(partial(_likelihoods, network), pairs)


def _likelihoods(network: Network, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[Likelihood]:
    found = {}
    sequences = [prompt + answer[:-1] for prompt, answer in pairs]
    for tree, paths in plant(sequences, network.token_budget):
        nodes = [node for i, path in paths.items() for node in path[len(pairs[i][0]) - 1 :]]
        labels = [token for i in paths for token in pairs[i][1]]
        scores = zip(*_score(network, tree, nodes, labels), strict=True)
        for index in paths:
            answer = pairs[index][1]
            log_probs, likeliest = zip(*(next(scores) for _ in answer), strict=True)
            found[index] = Likelihood(list(log_probs), list(likeliest), answer)
    return [found[index] for index in range(len(pairs))]


def _score(
    network: Network, tree: TokenTree, nodes: list[int], labels: list[int]
) -> tuple[list[float], list[int]]:
    """Each label's log-probability at its node, and the likeliest token there."""
    places, wanted = torch.tensor([nodes, labels], device=network.device)
    # Answers that start alike share nodes, and so their logits.
    distinct, rows = places.unique(return_inverse=True)
    pack, step = Pack(network, tree), network.token_budget // 4
    hidden = pack.run(pack.embeddings, range(network.depth), distinct)
    log_probs, likeliest = hidden.new_zeros(len(rows), dtype=torch.float32), []
    for start in range(0, len(hidden), step):
        logits = network.logits(hidden[start : start + step]).log_softmax(1)
        chosen = logits[(rows - start).clamp(0, len(logits) - 1), wanted]
        log_probs = torch.where(rows >= start, chosen, log_probs)
        likeliest.append(logits.argmax(1))
    return log_probs.tolist(), torch.cat(likeliest)[rows].tolist()
