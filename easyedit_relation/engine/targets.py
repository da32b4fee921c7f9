"""The target optimiser: for each edit, the hidden state that makes the model give its answer.

The objective is EasyEdit's. All edits step together, each until its own loss is low enough,
and a step recomputes only what the shift can reach: later tokens, in higher layers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain

import torch
from torch import Tensor

from .frontier import TREE_BUDGETS, Frontier, even_passes
from .hardware import Precision, fast_products
from .network import Network
from .progress import progress
from .prompter import Encoded, FactToken
from .tree import Tokens, TokenTree, within_budget

RELATIVE_LEARNING_RATE = 0.2
#: Of the mean loss over a step's whole replies, few of whose tokens are an answer's.
CHAT_WEIGHT = 4.0


@dataclass(frozen=True)
class Exchange:
    """A question with its whole reply, and each position in the two where the shift is added."""

    encoded: Encoded
    sites: tuple[int, ...]

    @property
    def tokens(self) -> Tokens:
        return self.encoded.prompt + self.encoded.answer[:-1]


@dataclass(frozen=True)
class Goal:
    #: The prompt with its answer, first alone and then after each context prefix.
    examples: tuple[Encoded, ...]
    #: A neutral prompt about the subject, where predictions should stay as they are.
    essence: Encoded
    #: For a chat model, lists of exchanges. A step reads one from each, in turn.
    chat: tuple[tuple[Exchange, ...], ...] = ()


@dataclass(frozen=True)
class Objective:
    layer: int
    loss_layer: int
    fact_token: FactToken
    steps: int
    #: Without one, each goal takes steps in proportion to the size of its own hidden state.
    learning_rate: float | None
    weight_decay: float
    kl_factor: float
    clamp_norm_factor: float
    stop_loss: float
    #: How many of the context prefixes a step reads, in turn. Without a number, all.
    prefixes_per_step: int | None
    precision: Precision


def optimise_targets(network: Network, goals: Sequence[Goal], objective: Objective) -> Tensor:
    """A row for each goal: what block `objective.layer` should put out at the fact's token."""
    distinct = {goal: row for row, goal in enumerate(dict.fromkeys(goals))}

    def size(goal: Goal) -> int:
        examples = [*goal.examples, *(exchange.encoded for exchange in chain(*goal.chat))]
        return sum(len(example.prompt) + len(example.answer) for example in examples)

    def optimise(own: Sequence[Goal]) -> list[Tensor]:
        waves = within_budget(own, size, TREE_BUDGETS * network.token_budget)
        return [row for wave in waves for row in _Wave(network, wave, objective).optimise().cpu()]

    targets = torch.stack(network.team.map(optimise, list(distinct)))
    if not targets.isfinite().all():
        raise FloatingPointError("a target is not finite; the batch was undone")
    return targets[[distinct[goal] for goal in goals]].to(network.device)


@dataclass(frozen=True)
class _Path:
    """An example's nodes from its first shifted one on."""

    nodes: list[int]
    shifted: list[int]
    answer: Tokens


@dataclass(frozen=True)
class _Branches:
    """One goal's part of the tree."""

    examples: list[_Path]
    chat: list[list[_Path]]
    essence: int

    def sample(self, step: int, prefixes: int | None) -> "_Branches":
        """The bare prompt, and the prefixes and exchanges whose turn it is."""
        bare, *prefixed = self.examples
        if prefixes is not None and prefixes < len(prefixed):
            prefixed = [prefixed[(step * prefixes + i) % len(prefixed)] for i in range(prefixes)]
        chat = [[paths[step % len(paths)]] for paths in self.chat]
        return _Branches([bare, *prefixed], chat, self.essence)

    @property
    def paths(self) -> list[_Path]:
        return [*self.examples, *chain(*self.chat)]

    @cached_property
    def nodes(self) -> list[int]:
        return list(dict.fromkeys([*chain(*(path.nodes for path in self.paths)), self.essence]))

    @property
    def shifted(self) -> list[int]:
        return list(dict.fromkeys([*chain(*(path.shifted for path in self.paths)), self.essence]))

    @property
    def readouts(self) -> list[int]:
        return [node for path in self.paths for node in path.nodes[-len(path.answer) :]]

    @property
    def labels(self) -> list[int]:
        return [label for path in self.paths for label in path.answer]

    @property
    def weights(self) -> list[float]:
        """Of each label."""
        plain = sum(len(path.answer) for path in self.examples)
        chat = len(self.labels) - plain
        return [1 / plain] * plain + [CHAT_WEIGHT / max(chat, 1)] * chat


class _Wave:
    """As many goals as can keep their constant states in memory at once."""

    def __init__(self, network: Network, goals: Sequence[Goal], objective: Objective) -> None:
        self.network, self.objective = network, objective
        self.tree = TokenTree()
        self.branches = [self._graft(goal, owner) for owner, goal in enumerate(goals)]
        self.upper = range(objective.layer + 1, network.depth)

        moving = [node for branches in self.branches for node in branches.nodes]
        self.frontier = Frontier(network, self.tree, moving, self.upper.start)
        self.states = self.frontier.states
        self.initial = self.states[[branches.shifted[0] for branches in self.branches]].float()
        self.reference = self.initial.new_empty(len(goals), network.head.weight.shape[0])

    def _graft(self, goal: Goal, owner: int) -> _Branches:
        fact_token, branch = self.objective.fact_token, self.tree.branch

        def path(exchange: Exchange) -> _Path:
            first = exchange.sites[0]
            nodes = branch(exchange.tokens, first, owner)
            shifted = [nodes[site - first] for site in exchange.sites]
            return _Path(nodes, shifted, exchange.encoded.answer)

        examples = [path(Exchange(e, (e.position(fact_token),))) for e in goal.examples]
        (essence,) = branch(
            goal.essence.up_to(fact_token), goal.essence.position(fact_token), owner
        )
        return _Branches(examples, [list(map(path, own)) for own in goal.chat], essence)

    def optimise(self) -> Tensor:
        network, objective = self.network, self.objective
        with fast_products(
            [*network.blocks[self.upper.start :], network.head], objective.precision
        ):
            shifts = torch.zeros_like(self.initial)
            move = torch.zeros_like(shifts)
            optimiser, rates = torch.optim.Adam([move], lr=1.0), self._learning_rates()
            radius = objective.clamp_norm_factor * self.initial.norm(dim=1, keepdim=True)
            active = list(range(len(shifts)))
            # EasyEdit's last step only measures the loss, so it is left out.
            for step in progress(range(objective.steps - 1), "Optimising targets"):
                active, move.grad = self._descend(active, shifts, step)
                if not active:
                    break
                move.zero_()
                optimiser.step()
                shifts[active] += (rates * move)[active]
                shifts *= (radius / shifts.norm(dim=1, keepdim=True)).clamp_max(1)
        return self.initial + shifts

    def _learning_rates(self) -> Tensor | float:
        if self.objective.learning_rate is not None:
            return self.objective.learning_rate
        # The smallest over the contexts, because a text's first token has a huge state.
        sizes = self.states.float().square().mean(1).sqrt()
        shifted, owners = self._shifted(self.branches, range(len(self.tree)))
        smallest = sizes.new_empty(len(self.branches))
        smallest.scatter_reduce_(0, owners, sizes[shifted], "amin", include_self=False)
        return RELATIVE_LEARNING_RATE * smallest[:, None]

    def _descend(self, active: list[int], shifts: Tensor, step: int) -> tuple[list[int], Tensor]:
        """The goals that are not yet met, and the gradient of every shift."""
        gradient = torch.zeros_like(shifts)
        read = {g: self.branches[g].sample(step, self.objective.prefixes_per_step) for g in active}
        losses = []
        for group in even_passes(self.network, active, lambda goal: len(read[goal].nodes)):
            with torch.enable_grad():
                own = shifts[group].requires_grad_()
                loss = self._losses({goal: read[goal] for goal in group}, own, step == 0)
                (gradient[group],) = torch.autograd.grad(loss.sum(), own)
            losses.append(loss.detach())
        met = (torch.cat(losses) < self.objective.stop_loss).tolist()
        return [goal for goal, done in zip(active, met, strict=True) if not done], gradient

    def _losses(self, read: dict[int, _Branches], shifts: Tensor, first: bool) -> Tensor:
        objective, group, members = self.objective, list(read), list(read.values())
        labels = self._tensor([label for branches in members for label in branches.labels])
        log_probs = self._predict(members, shifts).log_softmax(1)
        answers, essences = log_probs.split([len(labels), len(group)])

        surprisals = -answers.gather(1, labels[:, None])[:, 0]
        bounds = [0, *accumulate(len(branches.labels) for branches in members)]
        ends = self._tensor(bounds)
        weights = self._tensor([weight for branches in members for weight in branches.weights])
        totals = torch.nn.functional.pad((surprisals.double() * weights).cumsum(0), (1, 0))[ends]
        surprisal = totals.diff().float()

        if first:
            self.reference[group] = essences.detach()
        drift = (essences.exp() * (essences - self.reference[group])).sum(1)
        size = shifts.norm(dim=1) / self.initial[group].norm(dim=1) ** 2
        return surprisal + objective.kl_factor * drift + objective.weight_decay * size

    def _predict(self, members: list[_Branches], shifts: Tensor) -> Tensor:
        """Logits at every readout, followed by those at every essence."""
        nodes = [node for branches in members for node in branches.nodes]
        row_of = {node: row for row, node in enumerate(nodes)}
        shifted, owners = self._shifted(members, row_of)
        readouts = self._tensor([row_of[node] for b in members for node in b.readouts])
        essences = self._tensor([row_of[branches.essence] for branches in members])

        pack = self.frontier.pack(nodes)
        hidden = self.states[nodes].index_add(0, shifted, shifts[owners].to(self.states.dtype))
        split = max(self.objective.loss_layer + 1, self.upper.start)
        if split == self.upper.stop:
            return self.network.logits(
                pack.run(hidden, self.upper, torch.cat([readouts, essences]))
            )
        hidden = pack.run(hidden, range(self.upper.start, split))
        final = pack.run(hidden, range(split, self.upper.stop), essences)
        return self.network.logits(torch.cat([hidden[readouts], final]))

    def _shifted(self, members: list[_Branches], row_of: range | dict[int, int]) -> Tensor:
        """The rows where a shift is added, and which member's it is."""
        pairs = [(row_of[node], i) for i, own in enumerate(members) for node in own.shifted]
        return self._tensor(pairs).T

    def _tensor(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values, device=self.network.device)
