"""ICE's loss, for as many facts as fit one pass.

For each context c and each continuation x that is sampled after [c, prompt, target]:

    -log p(target | prompt) - log p(target | c, prompt)
        + lambda * sum over t of KL(p(. | c, prompt, target, x<t) || p(. | prompt, target, x<t))

Only the layers from the first edited one up are run again at each step.
"""

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from ...engine.generation import Sampling, choose
from ...engine.network import Network
from ...engine.packs import Memory, Pack
from ...engine.tree import Tokens, TokenTree
from .changes import Change


@dataclass(frozen=True)
class Recipe:
    """The settings that shape the loss. These values make it FT-M's."""

    at_prompt_end: bool = False
    ice_weight: float = 0.0
    loss_in_context: bool = False
    static_target: bool = False
    sample_with_context: bool = True
    target_update_interval: int = 1
    num_return_sequences: int = 1
    max_new_tokens: int = 1
    temperature: float = 1.0
    top_k: int | None = None
    print_kl: bool = False

    @classmethod
    def of(cls, hparams: Any) -> "Recipe":
        return cls(
            **{f.name: getattr(hparams, f.name) for f in fields(cls) if hasattr(hparams, f.name)}
        )


@dataclass(frozen=True)
class Fact:
    prompt: Tokens
    answer: Tokens
    #: The prompt after each context.
    in_context: list[Tokens]
    weight: float
    seed: str

    def size(self) -> int:
        return sum(len(prompt) + len(self.answer) + 4 for prompt in [self.prompt, *self.in_context])


@dataclass
class _Sample:
    """Where one continuation starts, with and without its context."""

    contextual: int
    plain: int
    weight: float
    random: random.Random


class Group:
    def __init__(self, network: Network, facts: Sequence[Fact], layer: int, recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe
        self.tree, self.upper = TokenTree(), range(layer, network.depth)
        self.samples: list[_Sample] = []
        #: Each term of the cross-entropy: node, token, weight, and whether it is without context.
        terms = [term for fact in facts for term in self._plant(fact)]
        nodes, tokens, weights, is_plain = zip(*terms, strict=True)
        ends = [node for sample in self.samples for node in (sample.contextual, sample.plain)]
        self.read, rows = self._tensor([*nodes, *ends]).unique(return_inverse=True)
        self.term_rows, self.end_rows = rows[: len(nodes)], rows[len(nodes) :].view(-1, 2).T
        self.tokens, self.weights = self._tensor(tokens), self._tensor(weights)
        self.is_plain = self._tensor(is_plain)

        self.size = len(self.tree)
        self.constant = Memory(self.size + 2 * len(self.samples) * recipe.max_new_tokens)
        pack = Pack(network, self.tree, None, self.constant, remember=bool(self.samples))
        self.states = pack.run(pack.embeddings, range(layer))
        if self.samples and recipe.static_target:
            self.original_ends = pack.run(self.states, self.upper, self.read)[self.end_rows]
        #: The latest continuations, a row for each sample. The last token is never read.
        self.continuations = self.tokens.new_zeros(len(self.samples), recipe.max_new_tokens - 1)
        #: The KL term of the latest loss.
        self.divergence = self.weights.new_zeros(())

    def _plant(self, fact: Fact) -> list[tuple[int, int, float, bool]]:
        recipe, answer = self.recipe, fact.answer

        def readouts(prompt: Tokens) -> list[int]:
            if recipe.at_prompt_end:
                return self.tree.add(prompt)[-1:] * len(answer)
            read = answer if fact.in_context else answer[:-1]
            return self.tree.add(prompt + read)[len(prompt) - 1 :]

        plain = readouts(fact.prompt)
        terms = [(*pair, fact.weight, True) for pair in zip(plain, answer, strict=False)]
        for number, prompt in enumerate(fact.in_context):
            nodes, share = readouts(prompt), fact.weight / len(fact.in_context)
            if recipe.loss_in_context:
                terms += [(*pair, share, False) for pair in zip(nodes, answer, strict=False)]
            for draw in range(count := recipe.num_return_sequences):
                generator = random.Random(f"{fact.seed} {number} {draw}")
                self.samples.append(_Sample(nodes[-1], plain[-1], share / count, generator))
        return terms

    def loss(self, change: Change, step: int) -> tuple[Tensor, Tensor]:
        """The sum of the facts' losses, and the highest loss of any target's token."""
        network = self.network
        self.tree.truncate(self.size)
        memory = self.constant.branch(self.upper)
        with change.applied():
            pack = Pack(network, self.tree, None, memory, remember=bool(self.samples))
            hidden = pack.run(self.states, self.upper, self.read)
        if not self.samples:
            log_probs, divergence = network.logits(hidden).log_softmax(1), hidden.new_zeros(())
        else:
            targets, nodes, states = self._sample(change, memory, hidden.detach(), step)
            with change.applied():
                later = self._upper(nodes, states, memory, self.recipe.max_new_tokens - 1)
            # One product with the head, which is the largest matrix, serves both terms.
            log_probs = network.logits(torch.cat([hidden, later])).log_softmax(1)
            following = log_probs[len(hidden) :].view(len(self.samples), -1, log_probs.shape[1])
            plain = torch.cat([log_probs[self.end_rows[1], None], following], 1)
            divergences = (targets.exp() * (targets - plain)).sum((1, 2))
            divergence = (divergences * self._tensor([s.weight for s in self.samples])).sum()

        self.divergence = divergence.detach()
        surprisals = -log_probs[self.term_rows, self.tokens]
        # Of two answers to one prompt, each can reach only its own share of the probability.
        excess = (surprisals.detach() + self.weights.log()).masked_fill(~self.is_plain, -math.inf)
        return (surprisals * self.weights).sum() + self.recipe.ice_weight * divergence, excess.max()

    @torch.no_grad()
    def _sample(
        self, change: Change, memory: Memory, hidden: Tensor, step: int
    ) -> tuple[Tensor, list[int], Tensor]:
        """Sample continuations, and give the contextual log-probabilities along them.

        Also gives their nodes on the plain side, and those nodes' states below the edited layers.
        """
        recipe, count, ends = self.recipe, len(self.samples), hidden[self.end_rows]
        if recipe.static_target:
            memory, ends = self.constant, self.original_ends
        # The plain side is followed to the top only where it is the one that is sampled from.
        followed = count if recipe.sample_with_context else 2 * count
        tips = [s.contextual for s in self.samples] + [s.plain for s in self.samples]
        sampling, hidden = Sampling(0, recipe.top_k, recipe.temperature), ends.flatten(0, 1)
        targets, nodes, states = [], [], self.states.new_empty(count, 0, hidden.shape[1])
        with nullcontext() if recipe.static_target else change.applied():
            for place in range(recipe.max_new_tokens):
                logits = self.network.logits(hidden[:followed])
                targets.append(logits[:count].log_softmax(1))
                if place == recipe.max_new_tokens - 1:
                    break
                if step % recipe.target_update_interval == 0:
                    draws = self._tensor([sample.random.random() for sample in self.samples])
                    self.continuations[:, place] = choose(logits[-count:], sampling, draws)
                tips, below = self._extend(tips, self.continuations[:, place].tolist() * 2)
                hidden = self._upper(tips[:followed], below[:followed], memory, 1, remember=True)
                nodes.append(tips[count:])
                states = torch.cat([states, below[count:, None]], 1)
        by_sample = [node for own in zip(*nodes, strict=True) for node in own]
        return torch.stack(targets, 1), by_sample, states.flatten(0, 1)

    def _extend(self, tips: list[int], tokens: list[int]) -> tuple[list[int], Tensor]:
        """A new node after each tip, and its state below the edited layers."""
        pairs = zip(tips, tokens, strict=True)
        nodes = [self.tree.add([token], tip, owner=len(self.tree))[0] for tip, token in pairs]
        pack = Pack(self.network, self.tree, nodes, self.constant, remember=True, row_length=1)
        # So few tokens would not repay casting these layers.
        with torch.autocast(self.network.device.type, enabled=False):
            return nodes, pack.run(pack.embeddings, range(self.upper.start))

    def _upper(
        self, nodes: list[int], states: Tensor, memory: Memory, length: int, remember: bool = False
    ) -> Tensor:
        """The last layer's states of rows of new nodes."""
        if not nodes:
            return states
        pack = Pack(self.network, self.tree, nodes, memory, remember, length)
        return pack.run(states, self.upper)

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self.network.device)
