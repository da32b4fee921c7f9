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
            targets = self._targets(change, memory, hidden.detach()[self.end_rows], step)
            with change.applied():
                later = self._continue([s.plain for s in self.samples], self.continuations, memory)
            # One product with the head, which is the largest matrix, serves both terms.
            log_probs = network.logits(torch.cat([hidden, later])).log_softmax(1)
            following = log_probs[len(hidden) :].view(len(self.samples), -1, log_probs.shape[1])
            plain = torch.cat([log_probs[self.end_rows[1], None], following], 1)
            divergences = (targets.exp() * (targets - plain)).sum((1, 2))
            divergence = divergences @ self._tensor([sample.weight for sample in self.samples])

        surprisals = -log_probs[self.term_rows, self.tokens]
        # Of two answers to one prompt, each can reach only its own share of the probability.
        excess = (surprisals.detach() + self.weights.log()).masked_fill(~self.is_plain, -math.inf)
        return surprisals @ self.weights + self.recipe.ice_weight * divergence, excess.max()

    @torch.no_grad()
    def _targets(self, change: Change, memory: Memory, ends: Tensor, step: int) -> Tensor:
        """Sample continuations, and give the contextual log-probabilities along them."""
        recipe, network = self.recipe, self.network
        if recipe.static_target:
            memory, ends = self.constant, self.original_ends
        # The plain side is followed too where it is the one that is sampled from.
        sides = 1 if recipe.sample_with_context else 2
        tips = [s.contextual for s in self.samples] + [s.plain for s in self.samples] * (sides - 1)
        sampling, targets = Sampling(0, recipe.top_k, recipe.temperature), []
        hidden = ends[:sides].flatten(0, 1)
        with nullcontext() if recipe.static_target else change.applied():
            for place in range(recipe.max_new_tokens):
                logits = network.logits(hidden).unflatten(0, (sides, -1))
                targets.append(logits[0].log_softmax(1))
                if place == recipe.max_new_tokens - 1:
                    break
                if step % recipe.target_update_interval == 0:
                    draws = self._tensor([sample.random.random() for sample in self.samples])
                    self.continuations[:, place] = choose(logits[-1], sampling, draws)
                first = len(self.tree)
                tokens = self.continuations[:, place, None].repeat(sides, 1)
                hidden = self._continue(tips, tokens, memory, remember=True)
                tips = list(range(first, len(self.tree)))
        return torch.stack(targets, 1)

    def _continue(
        self, tips: Sequence[int], tokens: Tensor, memory: Memory, remember: bool = False
    ) -> Tensor:
        """The last layer's states of a row of new tokens after each tip."""
        first, length = len(self.tree), tokens.shape[1]
        if not length:
            return self.states[:0]
        for tip, row in zip(tips, tokens.tolist(), strict=True):
            self.tree.add(row, tip, owner=len(self.tree))
        pack = Pack(self.network, self.tree, range(first, len(self.tree)), memory, remember, length)
        return pack.run(pack.embeddings, range(self.network.depth))

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self.network.device)
