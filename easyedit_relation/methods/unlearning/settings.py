"""What the unlearning methods share. Each adds its loss."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from ...data.errors import InputError
from ...data.requests import Request, naming, parse_request, record_name
from ...data.samples import Sample
from ...engine.network import Network
from ...engine.prompter import Prompter
from ...engine.readers import likelihoods
from ...engine.workspace import Workspace
from ..hparams import STATISTICS, Fraction, HyperParams, Self
from .batches import Example, Part, Role
from .trainables import in_full, weights_in, with_lora

if TYPE_CHECKING:
    from .trainer import DOGETrainer

Parts = Mapping[Role, Part]

#: The default learning rate: its most, its least share of that, and where it starts to fall.
TOP_RATE, MIN_SHARE, MANY_TOKENS, SMALL_WIDTH = 1e-4, 0.2, 5000, 768


@dataclass(kw_only=True)
class UnlearningHyperParams(HyperParams):
    unused = STATISTICS
    unlearns = True
    needs_subject = False
    needs_retain: ClassVar[bool] = True
    #: The roles whose readings at the start the loss compares with.
    referenced: ClassVar[tuple[Role, ...]] = ()

    # EasyEdit hands over so many requests at a time, and a forget set belongs together.
    batch_size: PositiveInt = 1_000_000
    retain: str | list[dict[str, Any]] | None = None
    retain_weight: NonNegativeFloat = 3.0
    lr: PositiveFloat | None = None
    num_epochs: PositiveFloat | None = None
    train_batch_size: PositiveInt = 8
    passage_tokens: PositiveInt = 256
    lora_rank: PositiveInt | None = None
    train_embeddings: bool = False
    stop_when_forgotten: bool = True
    forget_ratio: Fraction = 0.25
    retain_goal: Fraction = 0.96
    min_retention: Fraction = 0.5
    training_arguments: dict[str, Any] = field(default_factory=dict)

    def learning_rate(self, forget_tokens: int, hidden_size: int) -> float:
        """A few short answers go in small steps, which spare the rest. So does a wide model."""
        share = min(1.0, max(MIN_SHARE, (forget_tokens / MANY_TOKENS) ** 0.5))
        return self.lr or TOP_RATE * share * min(1.0, SMALL_WIDTH / hidden_size)

    def loss(self, parts: Parts) -> Tensor:
        raise NotImplementedError

    def item(
        self, forget: Example, retain: list[Example], prompter: Prompter, draw: random.Random
    ) -> list[Example]:
        """The examples that are trained on together."""
        return [forget, *retain]

    def find_directions(self, trainer: "DOGETrainer") -> dict[int, Tensor]:
        return {}

    def read_layers(self, depth: int) -> list[int]:
        """The blocks whose outputs the loss reads."""
        return []

    def trained_weights(self, network: Network) -> list[str]:
        def in_blocks(layers: Iterable[int]) -> list[str]:
            block = network.anatomy.layer_module_tmp
            return weights_in(network.model, tuple(f"{block.format(layer)}." for layer in layers))

        every = range(network.depth)
        if not self.train_embeddings:
            return in_blocks(self.layers or every)
        frozen = set(in_blocks(set(every) - set(self.layers or every)))
        return [name for name in weights_in(network.model, ("",)) if name not in frozen]

    def check_settings(self, network: Network) -> None:
        super().check_settings(network)
        if self.train_embeddings and self.lora_rank:
            raise InputError("train_embeddings: a LoRA (lora_rank) leaves the embeddings alone")

    @classmethod
    def from_settings(cls: type[Self], settings: dict[str, Any], folder: Path) -> Self:
        """The retain set is looked for beside the YAML first."""
        hparams: Any = super().from_settings(settings, folder)
        if isinstance(hparams.retain, str) and (folder / hparams.retain).exists():
            hparams.retain = folder / hparams.retain
        return hparams

    def parse(self, record: Mapping[str, Any] | Request, position: int) -> Request:
        if isinstance(record, Request):
            return record
        if isinstance(record, Mapping) and {"prompt", "subject", "target_new"} <= record.keys():
            request = parse_request(record, position)
            if request.old_prompt:
                raise InputError(f"{request}: old_prompt: {self.name} does not edit relations")
            return Request(request.prompt, "", request.target, position=position)
        with naming(record_name(position, None)):
            return Sample.model_validate(record).request(position)

    def check(self, prompter: Prompter, request: Request) -> None:
        prompter.passages(request.prompt, request.target, self.passage_tokens)

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        from .trainer import DOGETrainer

        network, names = work.network, self.trained_weights(work.network)
        forget = [Sample.model_construct(question=r.prompt, answer=r.target) for r in requests]
        loan = (
            with_lora(network, names, self.lora_rank, self.seed)
            if self.lora_rank
            else in_full(network, names)
        )
        with loan as (model, updates), torch.enable_grad():
            sized = replace(self, token_budget=network.token_budget)
            trainer = DOGETrainer(model, work.prompter.tokenizer, forget, self.retain, sized)
            trainer.train(self.training_arguments.get("resume_from_checkpoint"))
            trainer.watch.check_whole()
            batch = work.recording.batch
            batch.failed = [requests[place - 1].position for place in trainer.watch.remembered()]
            batch.details = {"steps": trainer.state.global_step, "seconds": trainer.seconds}
            trainer.accelerator.free_memory()
            del trainer
        network.model.eval()
        while updates:
            work.recording.write(*updates.popitem())

    def failures(self, work: Workspace, requests: Sequence[Request]) -> list[Request]:
        """Those that training did not remove, and any that rounding the weights brought back."""
        failed = set(work.recording.batch.failed)
        if work.network.dtype != torch.float32:
            pieces = [
                (request.position, pair)
                for request in requests
                for pair in work.prompter.passages(
                    request.prompt, request.target, self.passage_tokens
                )
            ]
            rated = likelihoods(work.network, [pair for _, pair in pieces])
            failed |= {p for (p, _), one in zip(pieces, rated, strict=True) if all(one.is_greedy)}
        return [request for request in requests if request.position in failed]
