"""ICE's optimisation: Adam on the whole batch's loss, with each weight's change clamped."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...data.requests import Request, naming
from ...engine.delta import WeightDelta
from ...engine.hardware import fast_products
from ...engine.network import Network
from ...engine.progress import progress
from ...engine.tree import within_budget
from .changes import Change
from .contexts import in_context
from .loss import Fact, Group, Recipe

if TYPE_CHECKING:
    from .settings import FTMHyperParams

log = logging.getLogger(__name__)


class ICETrainer:
    """Finds the change that teaches the requests. The model itself is left as it is."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        requests: Iterable[Mapping[str, Any] | Request],
        hparams: "FTMHyperParams",
        network: Network | None = None,
    ) -> None:
        self.hparams, self.recipe = hparams, Recipe.of(hparams)
        opened, self._prompter = hparams.open(model, tokenizer)
        self.network = network = network or opened
        parsed = [hparams.parse(request, position) for position, request in enumerate(requests, 1)]
        self.facts = [fact for request in parsed for fact in self._facts_of(request)]
        self._count, layers = len(parsed), hparams.layers_of(network)
        self.change = Change(network, layers, hparams.lora_rank, hparams.seed)
        groups = within_budget(network.team.share(self.facts), Fact.size, network.token_budget)
        with network.frozen():
            self.groups = [Group(network, facts, layers[0], self.recipe) for facts in groups]
        #: The loss at each step so far.
        self.losses: list[float] = []

    def train(self) -> WeightDelta:
        hparams, network, parameters = self.hparams, self.network, self.change.parameters
        # A step of Adam is as long for many facts as for one, so each would learn more slowly.
        rate = hparams.lr * self._count**hparams.lr_growth
        optimiser = torch.optim.Adam(
            parameters, rate, weight_decay=hparams.weight_decay, fused=True
        )
        upper = [*network.blocks[hparams.layers_of(network)[0] :], network.head]
        with network.frozen(), fast_products(upper, hparams.precision):
            for step in progress(range(hparams.num_steps), "Training"):
                optimiser.zero_grad()
                loss, worst = self.backward(step).tolist()
                if not math.isfinite(loss):
                    raise FloatingPointError(f"the loss is not finite at step {step + 1}")
                self.losses.append(loss)
                if self.recipe.print_kl:
                    divergence = sum(float(group.divergence) for group in self.groups)
                    log.info("Step %d: KL divergence %.4g", step + 1, divergence / self._count)
                if worst < hparams.stop_loss:
                    break
                optimiser.step()
                if (bound := hparams.norm_constraint) and not hparams.lora_rank:
                    for parameter in parameters:
                        parameter.clamp_(-bound, bound)
        return self.change.delta()

    def backward(self, step: int) -> Tensor:
        """Add the loss's gradient to the change's. Gives the loss, and the worst token's."""
        team, totals = self.network.team, torch.zeros(2, device=self.network.device)
        for group in self.groups:
            with torch.enable_grad():
                loss, worst = group.loss(self.change, step)
                (loss / self._count).backward()
            totals = torch.stack([totals[0] + loss.detach() / self._count, totals[1].max(worst)])
        if team.size > 1:
            for parameter in self.change.parameters:
                own = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                parameter.grad = team.sum(own)
            everyone = torch.stack(team.gather([totals.cpu()]))
            totals = torch.stack([everyone[:, 0].sum(), everyone[:, 1].max()])
        return totals

    def _facts_of(self, request: Request) -> Iterable[Fact]:
        """FE's blend of two answers is two facts, each with its weight."""
        prompter, recipe = self._prompter, self.recipe
        for answer, weight in (pair for pair in request.answers if pair[1]):
            with naming(request):
                plain = prompter.encode(request.prompt, answer=answer)
                spare = recipe.max_new_tokens
                prompts = in_context(prompter, request, answer, spare) if recipe.ice_weight else []
            seed = f"{self.hparams.seed} {request.prompt} {answer}"
            yield Fact(plain.prompt, plain.answer, prompts, weight, seed)
