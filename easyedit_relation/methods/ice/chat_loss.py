"""What fine-tuning adds for a chat model: replies to learn, and replies to keep.

    -log p(reply | question) + chat_kl_factor * sum over t of KL(before(. | x<t) || p(. | x<t))

where x is the model's own reply to a question that the edit should not bear on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...engine.network import Network
from ...engine.packs import Pack
from ...engine.prompter import Encoded
from ...engine.tree import TokenTree
from .changes import Change

#: Each request has so many exchanges of each kind, and a step reads one of each, in turn.
ROUNDS = 12
#: Beside them, a step keeps the predictions for so many passages of running text.
PASSAGES_PER_STEP = 3
#: A smaller batch reads as many peers as one of this size, or its edits spread to them.
FEW_REQUESTS = 4
#: The KL term tells so many of the likeliest tokens apart, and takes the others as one.
TOP_TOKENS = 32
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Exchange:
    encoded: Encoded
    #: Whether the reply is to be learnt, or else to stay as likely as it is.
    taught: bool

    def size(self) -> int:
        return len(self.encoded.prompt) + len(self.encoded.answer)


def rounds_of(
    taught: Sequence[Sequence[Encoded]], kept: Sequence[Sequence[Encoded]], count: int
) -> list[list[Exchange]]:
    """The exchanges of `count` steps: at each, one from every list."""
    lists = [(own, True) for own in taught if own] + [(own, False) for own in kept if own]
    # Staggered, so that each step has all the sorts of question.
    return [
        [
            Exchange(own[(step + i) % len(own)], is_taught)
            for i, (own, is_taught) in enumerate(lists)
        ]
        for step in range(count)
    ]


class ChatGroup:
    """As many exchanges as fit one pass."""

    def __init__(
        self, network: Network, exchanges: Sequence[Exchange], layer: int, kl_factor: float
    ) -> None:
        self.network, self.kl_factor = network, kl_factor
        self.upper, tree = range(layer, network.depth), TokenTree()
        taught, kept, labels = list[int](), list[int](), list[int]()
        for exchange in exchanges:
            prompt, reply = exchange.encoded.prompt, exchange.encoded.answer
            readouts = tree.add(prompt + reply[:-1])[len(prompt) - 1 :]
            (taught if exchange.taught else kept).extend(readouts)
            labels += reply * exchange.taught
        self.read = torch.tensor(taught + kept, device=network.device)
        self.labels = self.read.new_tensor(labels)

        self.pack = Pack(network, tree)
        self.states = self.pack.run(self.pack.embeddings, range(layer))
        hidden = self.pack.run(self.states, self.upper, self.read)[len(self.labels) :]
        likeliest = self.network.logits(hidden).softmax(1).topk(TOP_TOKENS)
        #: The likeliest tokens at each place of the kept replies, and how likely they were.
        self.tokens, self.before = likeliest.indices, _with_the_rest(likeliest.values)

    def loss(self, change: Change) -> tuple[Tensor, Tensor]:
        """The sum of the exchanges' losses, and the highest loss of any token."""
        with change.applied():
            hidden = self.pack.run(self.states, self.upper, self.read)
        log_probs = self.network.logits(hidden).log_softmax(1)
        taught, kept = log_probs.tensor_split([len(self.labels)])
        surprisals = -taught.gather(1, self.labels[:, None])[:, 0]
        now = _with_the_rest(kept.gather(1, self.tokens).exp())
        divergences = (self.before * (self.before / now).log()).sum(1)
        losses = torch.cat([surprisals, self.kl_factor * divergences])
        return losses.sum(), losses.detach().max()


def _with_the_rest(probabilities: Tensor) -> Tensor:
    rest = 1 - probabilities.sum(1, keepdim=True)
    return torch.cat([probabilities, rest], 1).clamp_min(0) + _LEAST_PROBABILITY
