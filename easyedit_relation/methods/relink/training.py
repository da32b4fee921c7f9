"""Learning, through the model, what the tags, the gates and the links write.

Here each is simply on where it should be. Their neurons are fitted to do the same afterwards.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...engine.frontier import Frontier
from ...engine.hardware import Precision, fast_products
from ...engine.progress import progress
from ...engine.tree import within_budget
from .calibration import Calibration, input_modules
from .detectors import marked, whitening
from .examples import Link
from .internals import INTERNALS
from .layout import Layout
from .mentions import Mentions
from .micro_batch import MicroBatch
from .sampler import ExampleSampler

#: An answer's token is pushed no further once its loss is this low.
ENOUGH = 0.1

#: For each layer, the nodes where something is written, and a row for each.
Shifts = Mapping[int, tuple[list[int], Tensor]]


class Trainer:
    def __init__(
        self,
        sampler: ExampleSampler,
        mentions: Mentions,
        layout: Layout,
        calibrations: Mapping[int, Calibration],
        kl_factor: float,
    ) -> None:
        self._sampler, self._mentions, self._layout = sampler, mentions, layout
        self._network, self._calibrations, self._kl_factor = (
            sampler.network,
            calibrations,
            kl_factor,
        )
        self._generator = torch.Generator().manual_seed(sampler.draw.getrandbits(32))
        size, device = sampler.network.hidden_size, sampler.network.device

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, device=device, requires_grad=True)

        # Each has a tensor of its own, so that Adam moves it only in its own steps.
        self._tags = {subject: zeros(len(layout.tags), size) for subject in sampler.claims}
        self._links = {
            link: self._towards(link.tokens[-1:]).requires_grad_() for link in sampler.links
        }
        self._bans = {
            subject: (-INTERNALS.ban_size * self._towards(tokens)).requires_grad_()
            for subject, tokens in sampler.bans.items()
            if tokens
        }
        self._every_gated_tag = zeros(len(layout.tags), size)
        self._every_link = {(link.role, link.claim.holds): zeros(size) for link in sampler.links}
        # Stand-ins for the gates, which show the tags what must reach that layer.
        noise = torch.randn(len(sampler.gated), size, generator=self._generator)
        self._gates = (0.1 * noise).to(device).requires_grad_()
        self._every_gate, self._gate_biases = zeros(size), zeros(len(sampler.gated))
        self._whitener = whitening(calibrations[layout.gates].inputs) / size**0.5

    def train(self, epochs: int, subjects_per_step: int, precision: Precision) -> None:
        network, links = self._network, self._sampler.links
        shared = [self._every_gated_tag, self._gates, self._every_gate, self._gate_biases]
        groups = {
            "tag_lr": [*self._tags.values(), *self._bans.values()],
            "link_lr": list(self._links.values()),
            "shared_lr": [*shared, *self._every_link.values()],
        }
        rated = [{"params": own, "lr": getattr(INTERNALS, rate)} for rate, own in groups.items()]
        optimiser = torch.optim.Adam(rated, betas=(0.8, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda n: min(1, 2 - 2 * n / epochs)
        )
        with fast_products([*network.blocks, network.head], precision):
            for _ in progress(range(epochs), "Training"):
                for examples in self._sampler.epoch(subjects_per_step):
                    optimiser.zero_grad()
                    # Most of the examples' tokens are shared, or come before any tag.
                    budget = 3 * network.token_budget
                    for part in within_budget(examples, lambda each: len(each.tokens), budget):
                        self._backward(MicroBatch(part, self._mentions, links), len(examples))
                    optimiser.step()
                schedule.step()

    def tag_values(self, layer: int, subjects: Sequence[str]) -> Tensor:
        index, gated = self._layout.tags.index(layer), set(self._sampler.gated)
        own = torch.stack([self._tags[subject] for subject in subjects])[:, index]
        is_gated = own.new_tensor([subject in gated for subject in subjects])[:, None]
        return (own + is_gated * self._every_gated_tag[index]) * self._calibrations[layer].scale

    def gate_values(self, subjects: Sequence[str]) -> Tensor:
        """What each gate writes beside its code, against the answers that are gone."""
        nothing = torch.zeros_like(self._every_gate)
        own = torch.stack([self._bans.get(subject, nothing) for subject in subjects])
        return own * self._calibrations[self._layout.gates].scale

    def link_values(self, links: Sequence[Link]) -> Tensor:
        own = [self._links[link] + self._every_link[link.role, link.claim.holds] for link in links]
        return torch.stack(own) * self._calibrations[self._layout.links].scale

    def _towards(self, tokens: Sequence[int]) -> Tensor:
        """The sum of the tokens' directions in the model's head."""
        head = self._network.head.weight
        nothing, centre = torch.zeros_like(head[0]).float(), head[::64].float().mean(0)
        total = sum((normalize(head[token] - centre, dim=0) for token in tokens), nothing)
        return (len(total) ** 0.5 * total).to(self._network.device)

    def _backward(self, batch: MicroBatch, examples_in_step: int) -> None:
        network, device = self._network, self._network.device
        frontier = Frontier(network, batch.tree, batch.moving, self._layout.tags[0])
        said, labels = torch.tensor(batch.said, dtype=torch.long, device=device).view(-1, 2).T
        held, banned, outdated = (
            torch.tensor(batch.held, dtype=torch.long, device=device).view(-1, 3).T
        )
        untagged, reference = self._run(frontier, batch.compared, held, {})
        bans = -INTERNALS.ban * (banned[:, None] >= 0)
        reference = reference.scatter_add(1, banned.clamp_min(0)[:, None], bans).log_softmax(1)
        with torch.enable_grad():
            read = torch.cat([said, held])
            tagged, logits = self._run(frontier, batch.moving, read, self._shifts(batch))
            answers, others = logits.log_softmax(1).split([len(said), len(held)])
            nll_loss = (-answers.gather(1, labels[:, None])).clamp_min(ENOUGH).sum()
            # In both directions: one alone lets a new favourite pass where the model was unsure.
            divergences = ((reference.exp() - others.exp()) * (reference - others)).sum(1)
            kl_loss = (divergences * (reference.argmax(1) != outdated)).sum()
            gate_loss = batch.size * self._gate_loss(batch, tagged, untagged)
            loss = nll_loss + self._kl_factor * kl_loss + INTERNALS.gate_weight * gate_loss
            if loss.requires_grad:
                (loss / examples_in_step).backward()

    def _shifts(self, batch: MicroBatch) -> Shifts:
        """Their strengths vary, as those of the real neurons will."""

        def varied(values: Tensor, spread: float) -> Tensor:
            noise = 2 * torch.rand(len(values), 1, generator=self._generator) - 1
            return values * (1 + spread * noise.to(values))

        subjects, links = list(batch.tags.values()), list(batch.links.values())
        shifts = {
            layer: (list(batch.tags), varied(self.tag_values(layer, subjects), 0.2))
            for layer in self._layout.tags
            if subjects
        }
        if links:
            shifts[self._layout.links] = (list(batch.links), varied(self.link_values(links), 0.65))
        banning = {node: s for node, s in batch.about.items() if s in self._bans}
        if banning:
            values = self.gate_values(list(banning.values()))
            shifts[self._layout.gates] = (list(banning), varied(values, 0.2))
        return shifts

    def _run(
        self, frontier: Frontier, nodes: list[int], read: Tensor, shifts: Shifts
    ) -> tuple[Tensor, Tensor]:
        """What the gates' layer reads at the nodes, which are sorted, and the logits at `read`."""
        network, order = self._network, read.new_tensor(nodes)
        writers = {network.projection(layer): own for layer, own in shifts.items()}
        gates = input_modules(network, self._layout.gates)[0]

        def write(output: Tensor, layer: str) -> Tensor:
            if layer not in writers:
                return output
            places, values = writers[layer]
            rows = torch.searchsorted(order, order.new_tensor(places)).to(output.device)
            flat = output.flatten(0, 1).float()
            return flat.index_add(0, rows, values.to(flat)).view_as(output).to(network.dtype)

        options = {"retain_input": True, "edit_output": write}
        with network.tracer(network.model, [gates, *writers], **options) as seen:
            hidden = frontier.pack(nodes).run(frontier.states[nodes], frontier.layers)
        inputs = seen[gates].input.flatten(0, 1)[: len(nodes)].to(network.device, torch.float32)
        return inputs, network.logits(hidden[torch.searchsorted(order, read.contiguous())])

    def _gate_loss(self, batch: MicroBatch, tagged: Tensor, untagged: Tensor) -> Tensor:
        """Low where a linear detector can tell which subject, if any, each prediction is about."""
        gated, ordinary = self._sampler.gated, self._calibrations[self._layout.gates].inputs
        if not (batch.about and gated):
            return tagged.new_zeros(())
        row_of, abouts = {node: row for row, node in enumerate(batch.moving)}, batch.about.values()
        read = tagged[[row_of[node] for node in batch.about]]
        on = marked([[i for i, about in enumerate(abouts) if about == s] for s in gated], read)
        ordinary = ordinary[torch.randint(len(ordinary), (256,), generator=self._generator)]
        with torch.autocast(tagged.device.type, enabled=False):
            weights = self._whitener @ (self._gates + self._every_gate).T
            scores = read @ weights + self._gate_biases
            strays = torch.cat([untagged, ordinary]) @ weights + self._gate_biases
        errors = torch.where(on, 1 - scores, scores)
        return errors.relu().square().sum(1).mean() + 3 * strays.relu().square().sum(1).mean()
