"""The target optimiser: for each edit, the hidden state that makes the model give its answer.

The objective is EasyEdit's. All edits step together, each until its own loss is low enough,
and a step recomputes only what the shift can reach: later tokens, in higher layers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import torch
from torch import Tensor

from .hardware import Precision, fast_products
from .network import Network
from .packs import Memory, Pack
from .progress import progress
from .prompter import Encoded, FactToken
from .tree import ROOT, TokenTree, within_budget

RELATIVE_LEARNING_RATE = 0.2


@dataclass(frozen=True)
class Goal:
    #: The prompt with its answer, first alone and then after each context prefix.
    examples: tuple[Encoded, ...]
    #: A neutral prompt about the subject, where predictions should stay as they are.
    essence: Encoded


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
    precision: Precision


def optimise_targets(network: Network, goals: Sequence[Goal], objective: Objective) -> Tensor:
    """A row for each goal: what block `objective.layer` should put out at the fact's token."""
    distinct = {goal: row for row, goal in enumerate(dict.fromkeys(goals))}

    def size(goal: Goal) -> int:
        return sum(len(example.prompt) + len(example.answer) for example in goal.examples)

    waves = within_budget(distinct, size, 12 * network.token_budget)
    targets = torch.cat([_Wave(network, wave, objective).optimise() for wave in waves])
    return targets[[distinct[goal] for goal in goals]]


@dataclass
class _Branches:
    """One goal's part of the tree: its nodes from the fact's token on."""

    nodes: dict[int, None] = field(default_factory=dict)
    shifted: list[int] = field(default_factory=list)
    readouts: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    essence: int = ROOT


class _Wave:
    """As many goals as can keep their constant states in memory at once."""

    def __init__(self, network: Network, goals: Sequence[Goal], objective: Objective) -> None:
        self.network, self.objective = network, objective
        self.tree = TokenTree()
        self.branches = [self._graft(goal, owner) for owner, goal in enumerate(goals)]
        self.upper = range(objective.layer + 1, network.depth)

        whole = Pack(network, self.tree)
        self.states = whole.run(whole.embeddings, range(self.upper.start))
        self.initial = self.states[[branches.shifted[0] for branches in self.branches]].float()
        self.reference = self.initial.new_empty(len(goals), network.head.weight.shape[0])
        self.memory = Memory(len(self.tree))

    def _graft(self, goal: Goal, owner: int) -> _Branches:
        branches = _Branches()

        def add(tokens: tuple[int, ...], position: int) -> list[int]:
            shared = self.tree.add(tokens[:position])
            own = self.tree.add(tokens[position:], shared[-1] if shared else ROOT, owner)
            branches.nodes.update(dict.fromkeys(own))
            if own[0] not in branches.shifted:
                branches.shifted.append(own[0])
            return own

        for example in goal.examples:
            position = example.position(self.objective.fact_token)
            own = add(example.prompt + example.answer[:-1], position)
            branches.readouts += own[-len(example.answer) :]
            branches.labels += example.answer
        essence = goal.essence.up_to(self.objective.fact_token)
        (branches.essence,) = add(essence, len(essence) - 1)
        return branches

    def optimise(self) -> Tensor:
        network, objective = self.network, self.objective
        with fast_products([*network.blocks[self.upper.start :], network.head], objective.precision):
            self._remember_constants()
            shifts = torch.zeros_like(self.initial)
            move = torch.zeros_like(shifts)
            optimiser, rates = torch.optim.Adam([move], lr=1.0), self._learning_rates()
            radius = objective.clamp_norm_factor * self.initial.norm(dim=1, keepdim=True)
            active = list(range(len(shifts)))
            # EasyEdit's last step only measures the loss, so it is left out.
            for step in progress(range(objective.steps - 1), "Optimising targets"):
                active, move.grad = self._descend(active, shifts, first=step == 0)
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
        smallest = torch.stack([sizes[branches.shifted].min() for branches in self.branches])
        return RELATIVE_LEARNING_RATE * smallest[:, None]

    def _remember_constants(self) -> None:
        moving = {node for branches in self.branches for node in branches.nodes}
        if constant := [node for node in range(len(self.tree)) if node not in moving]:
            pack = Pack(self.network, self.tree, constant, self.memory, remember=True)
            pack.run(self.states[constant], self.upper, only=self._tensor([0]))

    def _descend(self, active: list[int], shifts: Tensor, first: bool) -> tuple[list[int], Tensor]:
        """The goals that are not yet met, and the gradient of every shift."""
        gradient = torch.zeros_like(shifts)
        sizes = {goal: len(self.branches[goal].nodes) for goal in active}
        # Even passes, because a small last one would use the matrix units badly.
        passes = -(-sum(sizes.values()) // self.network.token_budget)
        budget = sum(sizes.values()) // passes + max(sizes.values())
        losses = []
        for group in within_budget(active, sizes.__getitem__, budget):
            with torch.enable_grad():
                own = shifts[group].requires_grad_()
                loss = self._losses(group, own, first)
                (gradient[group],) = torch.autograd.grad(loss.sum(), own)
            losses.append(loss.detach())
        met = (torch.cat(losses) < self.objective.stop_loss).tolist()
        return [goal for goal, done in zip(active, met, strict=True) if not done], gradient

    def _losses(self, group: list[int], shifts: Tensor, first: bool) -> Tensor:
        objective = self.objective
        members = [self.branches[goal] for goal in group]
        labels = self._tensor([label for branches in members for label in branches.labels])
        log_probs = self._predict(members, shifts).log_softmax(1)
        answers, essences = log_probs.split([len(labels), len(group)])

        surprisals = -answers.gather(1, labels[:, None])[:, 0]
        bounds = [0, *accumulate(len(branches.labels) for branches in members)]
        ends = self._tensor(bounds)
        totals = torch.nn.functional.pad(surprisals.double().cumsum(0), (1, 0))[ends]
        surprisal = (totals.diff() / ends.diff()).float()

        if first:
            self.reference[group] = essences.detach()
        drift = (essences.exp() * (essences - self.reference[group])).sum(1)
        size = shifts.norm(dim=1) / self.initial[group].norm(dim=1) ** 2
        return surprisal + objective.kl_factor * drift + objective.weight_decay * size

    def _predict(self, members: list[_Branches], shifts: Tensor) -> Tensor:
        """Logits at every readout, followed by those at every essence."""
        nodes = [node for branches in members for node in branches.nodes]
        row_of = {node: row for row, node in enumerate(nodes)}
        shifted, owners = self._tensor(
            [(row_of[node], i) for i, branches in enumerate(members) for node in branches.shifted]
        ).T
        readouts = self._tensor([row_of[node] for b in members for node in b.readouts])
        essences = self._tensor([row_of[branches.essence] for branches in members])

        pack = Pack(self.network, self.tree, nodes, self.memory)
        hidden = self.states[nodes].index_add(0, shifted, shifts[owners].to(self.states.dtype))
        split = max(self.objective.loss_layer + 1, self.upper.start)
        if split == self.upper.stop:
            return self.network.logits(pack.run(hidden, self.upper, torch.cat([readouts, essences])))
        hidden = pack.run(hidden, range(self.upper.start, split))
        final = pack.run(hidden, range(split, self.upper.stop), essences)
        return self.network.logits(torch.cat([hidden[readouts], final]))

    def _tensor(self, values: Sequence[object]) -> Tensor:
        return torch.tensor(values, device=self.network.device)
