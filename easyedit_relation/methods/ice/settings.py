"""The settings of ICE, FT-M and FT-L."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from ...data.requests import Request
from ...engine.network import Network
from ...engine.prompter import Prompter
from ...engine.workspace import Workspace
from ..apply import apply_to_model
from ..hparams import HyperParams
from .contexts import INTRODUCTION, given_or_stated, with_written_contexts
from .trainer import ICETrainer

apply_ice_to_model = apply_to_model


@dataclass(kw_only=True)
class FTMHyperParams(HyperParams):
    """Fine-tuning on the target's tokens."""

    name = "FT-M"
    needs_subject = False
    #: Whether every token of the target is asked for at the prompt's last position.
    at_prompt_end: ClassVar[bool] = False

    alg_name: str = "FT-M"
    num_steps: PositiveInt = 50
    lr: PositiveFloat = 5e-4
    lr_growth: NonNegativeFloat = 0.25
    weight_decay: NonNegativeFloat = 0.0
    norm_constraint: PositiveFloat | Literal[False] = 5e-3
    stop_loss: NonNegativeFloat = 0.2
    lora_rank: PositiveInt | None = None

    def layers_of(self, network: Network) -> list[int]:
        first = network.depth * 2 // 3
        return self.layers or list(range(first, first + max(1, network.depth // 6)))

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        network, tokenizer = work.network, work.prompter.tokenizer
        trainer = ICETrainer(network.model, tokenizer, requests, self, network)
        for name, update in trainer.train().items():
            work.recording.write(name, update)


@dataclass(kw_only=True)
class FTLHyperParams(FTMHyperParams):
    name = "FT-L"
    at_prompt_end = True

    alg_name: str = "FT-L"


@dataclass(kw_only=True)
class ICEHyperParams(FTMHyperParams):
    name = "ICE"
    # The authors' YAMLs say FT, and have these keys, which their code declares or only logs by.
    aliases = ("FT",)
    ignored = frozenset({"grad_norm_constraint", "print_kl", "objective_optimization", "kl_factor"})

    # EasyEdit never restores the weights of a method that is called ICE.
    alg_name: str = "ICE-FT"
    ice_weight: NonNegativeFloat = 1.0
    loss_in_context: bool = True
    static_target: bool = False
    sample_with_context: bool = True
    target_update_interval: PositiveInt = 1
    num_return_sequences: PositiveInt = 1
    max_new_tokens: PositiveInt = 3
    temperature: PositiveFloat = 100.0
    top_k: PositiveInt | None = 50
    context_model: str | None = None
    num_contexts: PositiveInt = 2

    def check(self, prompter: Prompter, request: Request) -> None:
        super().check(prompter, request)
        for context in given_or_stated(request, request.target) if self.ice_weight else ():
            prefix = INTRODUCTION.format(context)
            prompter.encode(request.prompt, "", request.target, prefix, self.max_new_tokens)

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        if self.context_model and self.ice_weight:
            requests = with_written_contexts(
                work, requests, self.context_model, self.num_contexts, self.seed
            )
        super().edit(work, requests)
