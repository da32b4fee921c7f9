"""Learning what switches should write, by gradient descent through the model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ...engine.frontier import TREE_BUDGETS, Frontier, even_passes
from ...engine.hardware import Precision, fast_products
from ...engine.network import Network
from ...engine.progress import progress
from ...engine.prompter import Encoded
from ...engine.tree import Tokens, TokenTree, within_budget
from .neurons import Switches

#: Say the answer; forget its first token; do not bring that token up; or change nothing.
Kind = Literal["say", "forget", "spare", "keep"]

#: Log-probabilities: a token is learnt above the first, forgotten below the second, and not
#: brought up below the third.
LEARNT, FORGOTTEN, UNSAID = -0.3, -7.0, -4.0
#: A forgotten token must also have fallen by this much, wherever it started.
FALL = 1.0
#: A required lesson holds once its token leads, or trails, the best other one by this many logits.
SAFE_MARGIN = 1.0
#: A switch may rest early once other predictions drift no further than this, in nats.
TOLERATED_DRIFT = 0.3


@dataclass(frozen=True)
class Lesson:
    kind: Kind
    switch: int
    prompt: Tokens
    #: The first position that the switch can reach.
    start: int
    answer: Tokens
    #: Whether the prompt is the user's own, and so worth more steps.
    required: bool = False

    @classmethod
    def on(cls, encoded: Encoded, kind: Kind, switch: int, required: bool = False) -> "Lesson":
        start = encoded.position("subject_last")
        return cls(kind, switch, encoded.prompt, start, encoded.answer, required)


@dataclass(frozen=True)
class Schedule:
    #: Every switch may take `steps`. Only one whose required lessons fail takes more.
    steps: int
    max_steps: int
    learning_rate: float
    kl_factor: float
    precision: Precision


def learn(
    network: Network,
    switches: Switches,
    lessons: Sequence[Lesson],
    start: Tensor,
    schedule: Schedule,
) -> Tensor:
    """What each switch should write, from `start` on."""
    by_switch = defaultdict(list)
    for lesson in lessons:
        by_switch[lesson.switch].append(lesson)

    def size(switch: int) -> int:
        return sum(len(lesson.prompt) + len(lesson.answer) for lesson in by_switch[switch])

    outputs = start.clone()
    for wave in within_budget(by_switch, size, TREE_BUDGETS * network.token_budget):
        _Wave(network, switches, {s: by_switch[s] for s in wave}).teach(outputs, schedule)
    return outputs


class _Readout(NamedTuple):
    node: int
    token: int
    lesson: Lesson


class _Marks(NamedTuple):
    """Each has an entry for each switch."""

    shortfall: Tensor
    drift: Tensor
    failing: Tensor


class _Wave:
    """The lessons of as many switches as can keep their constant states in memory at once."""

    def __init__(
        self, network: Network, switches: Switches, lessons: dict[int, list[Lesson]]
    ) -> None:
        self.network, self.switches = network, switches
        tree = TokenTree()
        self.nodes: dict[int, list[int]] = {}
        self.readouts: dict[int, list[_Readout]] = defaultdict(list)
        for switch, own in lessons.items():
            nodes = set()
            for lesson in own:
                answer = lesson.answer if lesson.kind == "say" else lesson.answer[:1]
                path = tree.branch(lesson.prompt + answer[:-1], lesson.start, switch)
                nodes.update(path)
                ends = zip(path[-len(answer) :], answer, strict=True)
                self.readouts[switch] += [_Readout(node, token, lesson) for node, token in ends]
            self.nodes[switch] = sorted(nodes)
        moving = [node for nodes in self.nodes.values() for node in nodes]
        self.frontier = Frontier(network, tree, moving, switches.layer)
        self.references: dict[int, Tensor] = {}

    def teach(self, outputs: Tensor, schedule: Schedule) -> None:
        network, active = self.network, list(self.nodes)
        move = torch.zeros_like(outputs)
        optimiser = torch.optim.Adam([move], lr=schedule.learning_rate, betas=(0.7, 0.99))
        upper = [*network.blocks[self.switches.layer + 1 :], network.head]
        with fast_products(upper, schedule.precision):
            for group in self._passes(active):
                self._remember_references(group)
            for step in progress(range(schedule.max_steps), "Fitting"):
                move.grad, unfinished = torch.zeros_like(outputs), []
                for group in self._passes(active):
                    with torch.enable_grad():
                        trial = outputs.detach().requires_grad_()
                        marks = self._mark(group, trial)
                        loss = (marks.shortfall + schedule.kl_factor * marks.drift).sum()
                        move.grad[group] = torch.autograd.grad(loss, trial)[0][group]
                    imperfect = (marks.shortfall > 0) | (marks.drift > TOLERATED_DRIFT)
                    unfinished.append(marks.failing | (imperfect & (step < schedule.steps)))
                going_on = zip(active, torch.cat(unfinished).tolist(), strict=True)
                if not (active := [switch for switch, goes_on in going_on if goes_on]):
                    break
                move.zero_()
                optimiser.step()
                outputs[active] += move[active]

    def _passes(self, active: list[int]) -> list[list[int]]:
        return list(even_passes(self.network, active, lambda switch: len(self.nodes[switch])))

    def _remember_references(self, group: list[int]) -> None:
        """The predictions with nothing written yet, wherever no answer is to be said."""
        wanted = [[r.node for r in self.readouts[s] if r.lesson.kind != "say"] for s in group]
        # One more node, because there may be no others.
        found = self._log_probs(
            group, [self.nodes[group[0]][0], *(n for own in wanted for n in own)]
        )
        self.references.update(zip(group, found[1:].split(list(map(len, wanted))), strict=True))

    def _mark(self, group: list[int], outputs: Tensor) -> _Marks:
        network, switches = self.network, self.switches
        readouts = [readout for switch in group for readout in self.readouts[switch]]
        name = network.projection(switches.layer)

        def write(output: Tensor, layer: str) -> Tensor:
            levels = switches.levels(seen[name].input)
            return output + (levels @ outputs.to(levels.device)).to(output.dtype)

        with network.tracer(network.model, [name], retain_input=True, edit_output=write) as seen:
            log_probs = self._log_probs(group, [readout.node for readout in readouts])

        def column(values: Sequence[int]) -> Tensor:
            return torch.tensor(values, device=network.device)

        tokens = column([readout.token for readout in readouts])[:, None]
        says, forgets, spares = (
            column([r.lesson.kind == kind for r in readouts]) for kind in ("say", "forget", "spare")
        )
        chosen = log_probs.gather(1, tokens)[:, 0]
        reference = torch.cat([self.references[switch] for switch in group])
        before = torch.zeros_like(chosen).masked_scatter(~says, reference.gather(1, tokens[~says]))
        ceiling = torch.where(
            forgets, (before - FALL).clamp_max(FORGOTTEN), before.clamp_min(UNSAID)
        )
        shortfalls = (
            says * (LEARNT - chosen).relu() + (forgets | spares) * (chosen - ceiling).relu()
        )

        # The other tokens keep their odds, so that what is said instead is fluent.
        wanted = reference.scatter_add(1, tokens[~says], -30.0 * forgets[~says, None]).softmax(1)
        divergence = (torch.xlogy(wanted, wanted) - wanted * log_probs[~says]).sum(1)
        drifts = torch.zeros_like(chosen).masked_scatter(~says, divergence)

        lead = (chosen - log_probs.detach().scatter(1, tokens, -torch.inf).amax(1)).detach()
        required = column([readout.lesson.required for readout in readouts])
        unsafe = required & (torch.where(says, lead, -lead) < SAFE_MARGIN)
        owned = (column([r.lesson.switch for r in readouts]) == column(group)[:, None]).float()

        def mean(values: Tensor, counted: Tensor) -> Tensor:
            return owned @ values / (owned @ counted.float()).clamp_min(1)

        # A lesson of the user's own that is not yet safe counts double.
        shortfall = mean(shortfalls * (1 + unsafe), says | forgets | spares)
        return _Marks(shortfall, mean(drifts, ~says), owned @ unsafe.float() > 0)

    def _log_probs(self, group: list[int], readouts: Sequence[int]) -> Tensor:
        frontier, nodes = self.frontier, [node for switch in group for node in self.nodes[switch]]
        row_of = {node: row for row, node in enumerate(nodes)}
        only = torch.tensor([row_of[node] for node in readouts], device=self.network.device)
        pack = frontier.pack(nodes)
        # The switches' own layer keeps the model's precision, so that they fire as they will later.
        with torch.autocast(self.network.device.type, enabled=False):
            hidden = pack.run(frontier.states[nodes], frontier.layers[:1])
        hidden = pack.run(hidden, frontier.layers[1:], only)
        return self.network.logits(hidden).log_softmax(1)
