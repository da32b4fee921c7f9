"""ICE's optimisation: Adam on the whole batch's loss, with each weight's change clamped."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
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
from ..chat import Conversations
from .changes import Change
from .chat_loss import FEW_REQUESTS, PASSAGES_PER_STEP, ROUNDS, ChatGroup, Exchange, rounds_of
from .contexts import in_context
from .loss import Fact, Group, Recipe
from .whitening import whitening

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
        self._count, for_chat = len(parsed), hparams.edits_for_chat(tokenizer)
        self.schedule = hparams.schedule(network, for_chat)
        layers = self.schedule.layers
        self.change = Change(network, layers, hparams.lora_rank, hparams.seed)
        groups = within_budget(network.team.share(self.facts), Fact.size, network.token_budget)
        with network.frozen():
            self.groups = [Group(network, facts, layers[0], self.recipe) for facts in groups]
        #: For a chat model, the passes that the steps add, in turn.
        self.chat_rounds: list[list[ChatGroup]] = [[]]
        if for_chat:
            modules = [*network.blocks, network.head]
            with network.frozen(), fast_products(modules, hparams.precision):
                self._add_chat(parsed)
        #: The loss at each step so far.
        self.losses: list[float] = []

    def train(self) -> WeightDelta:
        hparams, network, parameters = self.hparams, self.network, self.change.parameters
        # A step of Adam is as long for many facts as for one, so each would learn more slowly.
        schedule, growth = self.schedule, self._count**hparams.lr_growth
        optimiser = torch.optim.Adam(parameters, weight_decay=hparams.weight_decay, fused=True)
        upper = [*network.blocks[self.schedule.layers[0] :], network.head]
        with network.frozen(), fast_products(upper, hparams.precision):
            for step in progress(range(schedule.num_steps), "Training"):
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
                optimiser.param_groups[0]["lr"] = growth * schedule.rate(step)
                optimiser.step()
                if (bound := schedule.norm_constraint) and not hparams.lora_rank:
                    for parameter in parameters:
                        parameter.clamp_(-bound, bound)
        return self.change.delta()

    def backward(self, step: int) -> Tensor:
        """Add the loss's gradient to the change's. Gives the loss, and the worst token's."""
        team, totals = self.network.team, torch.zeros(2, device=self.network.device)
        passes: list[Callable[[Change], tuple[Tensor, Tensor]]]
        passes = [partial(group.loss, step=step) for group in self.groups]
        passes += [group.loss for group in self.chat_rounds[step % len(self.chat_rounds)]]
        for loss_of in passes:
            with torch.enable_grad():
                loss, worst = loss_of(self.change)
                (loss / self._count).backward()
            totals = torch.stack([totals[0] + loss.detach() / self._count, totals[1].max(worst)])
        if team.size > 1:
            for parameter in self.change.parameters:
                own = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                parameter.grad = team.sum(own)
            everyone = torch.stack(team.gather([totals.cpu()]))
            totals = torch.stack([everyone[:, 0].sum(), everyone[:, 1].max()])
        return totals

    def _add_chat(self, requests: Sequence[Request]) -> None:
        hparams, network, layers = self.hparams, self.network, self.schedule.layers
        talk = Conversations(network, self._prompter, requests, hparams.seed)
        count, factor = min(ROUNDS, self.schedule.num_steps), hparams.chat_kl_factor
        taught = [kind(r, count) for kind in (talk.teaching, talk.reworded) for r in requests]
        kept = []
        if factor:
            text = talk.running_text(PASSAGES_PER_STEP * count)
            unrelated = [text[start::PASSAGES_PER_STEP] for start in range(PASSAGES_PER_STEP)]
            peers = list(talk.about_peers(count).values())
            for prompts in map(talk.prompts_about_peers, requests):
                peers += [prompts[::2], prompts[1::2]]
            unrelated += peers * max(1, FEW_REQUESTS // len(requests))
            kept = [*unrelated, *talk.about_subjects(count).values()]
            self.change.whiten(whitening(network, layers, talk.without_subjects(chain(*unrelated))))
        self.chat_rounds = [
            [
                ChatGroup(network, group, layers[0], factor)
                for group in within_budget(
                    network.team.share(exchanges), Exchange.size, 2 * network.token_budget
                )
            ]
            for exchanges in rounds_of(taught, kept, count)
        ]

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
