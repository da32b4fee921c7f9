"""Locate-then-edit: find a target for each request, then spread it over the layers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from ..data.requests import Request
from ..engine.delta import Update
from ..engine.hardware import fast_products
from ..engine.history import KeyHistory
from ..engine.ledger import Ledger
from ..engine.network import Network
from ..engine.prompter import Encoded, FactToken, Prompter
from ..engine.readers import LayerReader
from ..engine.solve import Spectrum, sparing
from ..engine.targets import Goal, Objective, optimise_targets
from ..engine.tree import Tokens
from ..engine.workspace import Workspace
from .hparams import HyperParams
from .locate_chat import ChatPlan, keys_for_chat
from .prefixes import fitting

PREFIXES = 5
#: Further prefixes, which no target or update is fitted on.
FRESH_PREFIXES = 2
_REUSED = "targets and keys"
_NOTE = "prompts edited at "


@contextmanager
def reusing(ledger: Ledger) -> Iterator[None]:
    """For sweeps: work out each target and key of the unedited model only once."""
    ledger.constants[_REUSED] = {}
    try:
        yield
    finally:
        del ledger.constants[_REUSED]


@dataclass(frozen=True)
class LayerProblem:
    """Change one layer so that the value at each key moves by its residual. A row a request."""

    requests: Sequence[Request]
    keys: Tensor
    residuals: Tensor
    #: Requests by contexts by dimensions: the key of the bare prompt, then after fresh prefixes.
    probe_keys: Tensor
    history: KeyHistory
    spectrum: Spectrum
    #: For a chat model, keys whose values should stay as they are.
    spared: Tensor | None = None

    def directions(self, divide: Callable[[Tensor], Tensor]) -> Tensor:
        """What to write the keys along, given a method's way of dividing keys by its cost."""
        return divide(self.keys) if self.spared is None else sparing(divide, self.keys, self.spared)


@dataclass(kw_only=True)
class LocateHyperParams(HyperParams):
    fact_token: FactToken = "subject_last"
    v_num_grad_steps: PositiveInt = 20
    v_lr: PositiveFloat | None = None
    v_loss_layer: int | None = None
    v_weight_decay: NonNegativeFloat = 0.5
    v_stop_loss: NonNegativeFloat = 0.05
    v_prefixes_per_step: PositiveInt | None = None
    clamp_norm_factor: PositiveFloat = 0.75
    kl_factor: NonNegativeFloat = 0.0625
    context_prefixes: list[str] | None = None

    def solve(self, problem: LayerProblem) -> Update:
        raise NotImplementedError

    def check(self, prompter: Prompter, request: Request) -> None:
        super().check(prompter, request)
        essence_of(prompter, request)

    def check_settings(self, network: Network) -> None:
        super().check_settings(network)
        network.check_layers("v_loss_layer", [self.v_loss_layer or 0])

    def prepare(self, work: Workspace) -> None:
        self.spectra(work)
        self.prefixes(work)

    def spectra(self, work: Workspace) -> dict[int, Spectrum]:
        return self.statistics(work).spectra(self.layers_of(work.network))

    def prefixes(self, work: Workspace) -> list[str]:
        """The context prefixes that targets and keys are fitted on."""
        sampled = work.prefixes(PREFIXES + FRESH_PREFIXES, self.seed)[:PREFIXES]
        return sampled if self.context_prefixes is None else self.context_prefixes

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        plan = Plan(work, requests, self)
        for layer, problem in plan.problems(plan.targets()):
            work.write(layer, self.solve(problem))


class Plan:
    """The requests of a batch in tokens, and the steps that these methods have in common."""

    def __init__(
        self, work: Workspace, requests: Sequence[Request], hparams: LocateHyperParams
    ) -> None:
        self.work, self.requests, self.hparams = work, requests, hparams
        network = work.network
        self.layers = hparams.layers_of(network)
        self.loss_layer = (
            network.depth - 1 if hparams.v_loss_layer is None else hparams.v_loss_layer
        )
        self.prefixes = hparams.prefixes(work)
        fresh = work.prefixes(PREFIXES + FRESH_PREFIXES, hparams.seed)[PREFIXES:]
        #: What goes before each request's prompt: nothing, each prefix, and each fresh prefix.
        self._contexts = [
            ["", *fitting(work.prompter, request, [*self.prefixes, *fresh])] for request in requests
        ]
        #: The tokens that decide each request's key.
        self.labels = [self._encode(request).up_to(hparams.fact_token) for request in requests]
        work.recording.batch.collided = self.collisions()
        self._overruled = self._note_prompts()

    @cached_property
    def _chat(self) -> ChatPlan | None:
        work, hparams = self.work, self.hparams
        if not hparams.edits_for_chat(work.prompter.tokenizer):
            return None
        with fast_products([*work.network.blocks, work.network.head], hparams.precision):
            return ChatPlan(work, self.requests, hparams.fact_token, hparams.seed)

    def targets(self) -> Tensor:
        """What the last edited block should put out for each request."""
        hparams, prompter = self.hparams, self.work.prompter
        goals, owners, weights = [], [], []
        for row, request in enumerate(self.requests):
            essence = essence_of(prompter, request)
            contexts = self._contexts[row][:-FRESH_PREFIXES]
            chat = self._chat.exchanges(request) if self._chat else ()
            for answer, weight in request.answers:
                examples = (self._encode(request, p, answer) for p in contexts)
                goals.append(Goal(tuple(examples), essence, chat))
                owners.append(row)
                weights.append(weight)
        objective = Objective(
            layer=self.layers[-1],
            loss_layer=self.loss_layer,
            fact_token=hparams.fact_token,
            steps=hparams.v_num_grad_steps,
            learning_rate=hparams.v_lr,
            weight_decay=hparams.v_weight_decay,
            kl_factor=hparams.kl_factor,
            clamp_norm_factor=hparams.clamp_norm_factor,
            stop_loss=hparams.v_stop_loss,
            prefixes_per_step=hparams.v_prefixes_per_step,
            precision=hparams.precision,
        )
        kept = self._kept().setdefault(objective, {})
        afresh = {g for g, row in zip(goals, owners, strict=True) if self._overruled[row]}
        for state, own in ((nullcontext, False), (self.work.ledger.unedited, True)):
            if missing := [g for g in goals if g not in kept and (g in afresh) == own]:
                with state():
                    optimised = optimise_targets(self.work.network, missing, objective)
                kept.update(zip(missing, optimised, strict=True))
        found = torch.stack([kept[goal] for goal in goals])
        weighted = found * found.new_tensor(weights)[:, None]
        blended = found.new_zeros(len(self.requests), found.shape[1])
        return blended.index_add(0, torch.tensor(owners, device=found.device), weighted)

    def shortfalls(self, targets: Tensor) -> Tensor:
        """How far the model now is from each target."""
        return targets - LayerReader(self.work.network, self.labels).outputs(self.layers[-1])

    def problems(
        self, targets: Tensor, rows: Sequence[int] = ()
    ) -> Iterator[tuple[int, LayerProblem]]:
        """Each layer's problem, posed after the caller has written the layer before it.

        With `rows`, only those requests take part, and `targets` are theirs.
        """
        work, network = self.work, self.work.network
        rows = rows or range(len(self.requests))
        requests, labels = [self.requests[i] for i in rows], [self.labels[i] for i in rows]
        sequences = [
            self._encode(self.requests[row], prefix).up_to(self.hparams.fact_token)
            for row in rows
            for prefix in self._contexts[row]
        ]
        spectra = self.hparams.spectra(work)
        chat = self._chat
        in_chat = [*map(chat.key_tokens, requests), chat.spared] if chat else []
        in_context, bare = self._reader([*sequences, *chain(*in_chat)]), self._reader(labels)
        for done, layer in enumerate(self.layers):
            in_context.settle(layer)
            bare.settle(layer)
            name = network.projection(layer)
            read, *chat_keys = in_context.inputs(layer, name).split(
                [len(sequences), *map(len, in_chat)]
            )
            read = read.unflatten(0, (len(rows), -1))
            plain, prefixed, fresh = read.split([1, len(self.prefixes), FRESH_PREFIXES], dim=1)
            keys, spared = mean_key(plain, prefixed), None
            if chat_keys:
                keys, spared = keys_for_chat(keys, plain[:, 0], chat_keys[:-1], chat_keys[-1])
            residuals = (targets - bare.outputs(self.layers[-1])) / (len(self.layers) - done)

            history = work.ledger.histories[name].without(set(labels))
            work.recording.protect(name, labels, keys)
            probes = torch.cat([plain, fresh], dim=1)
            yield (
                layer,
                LayerProblem(requests, keys, residuals, probes, history, spectra[layer], spared),
            )

    def _reader(self, sequences: Sequence[Tokens]) -> LayerReader:
        kept, key = self._kept(), (self.layers[0], *sequences)
        if key not in kept:
            kept[key] = LayerReader(self.work.network, sequences)
            kept[key].settle(self.layers[0])
        return kept[key].fork()

    def _kept(self) -> dict[Any, Any]:
        """Where results are kept, if `reusing` has asked for that and they are still true."""
        ledger = self.work.ledger
        return {} if ledger.delta else ledger.constants.get(_REUSED, {})

    def _encode(self, request: Request, prefix: str = "", answer: str = "") -> Encoded:
        encode = self.work.prompter.encode
        return encode(request.prompt, request.subject, answer, prefix)

    def _note_prompts(self) -> list[bool]:
        """Whether each request's key was edited before, and only for prompts of this batch.

        Its target then starts from the unedited model. On top of the earlier one it would have to
        undo that first, which often takes more steps than there are.
        """
        prompts, names = defaultdict(set), [f"{_NOTE}{label}" for label in self.labels]
        for name, request in zip(names, self.requests, strict=True):
            prompts[name].add(request.prompt)
        earlier = {name: set(self.work.ledger.notes.get(name, ())) for name in prompts}
        self.work.recording.batch.notes |= {n: sorted(earlier[n] | prompts[n]) for n in prompts}
        return [bool(earlier[name]) and earlier[name] <= prompts[name] for name in names]

    def collisions(self) -> list[int]:
        """The positions of the requests whose key another one shares, with another target."""
        sharing = defaultdict(list)
        for label, request in zip(self.labels, self.requests, strict=True):
            sharing[label].append(request)
        rivals = (group for group in sharing.values() if len({(*r.answers,) for r in group}) > 1)
        return sorted({request.position for group in rivals for request in group})


def difficulties(
    work: Workspace, requests: Sequence[Request], hparams: LocateHyperParams
) -> list[float]:
    """Each request's squared residual: how far its target is from what the model has."""
    plan = Plan(work, requests, hparams)
    return plan.shortfalls(plan.targets()).square().sum(1).tolist()


def essence_of(prompter: Prompter, request: Request) -> Encoded:
    """A neutral prompt about the subject, whose predictions an edit should keep."""
    return prompter.encode(f"{request.subject} is a", request.subject)


def mean_key(plain: Tensor, prefixed: Tensor) -> Tensor:
    """As in EasyEdit, the bare prompt weighs as much as all the prefixes together."""
    return (plain[:, 0] + prefixed.mean(1)) / 2 if prefixed.shape[1] else plain[:, 0]
