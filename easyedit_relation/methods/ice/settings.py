"""The settings of ICE, FT-M and FT-L."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, NonNegativeFloat, PositiveFloat, PositiveInt

from ...data.errors import InputError
from ...data.requests import Request
from ...engine.network import Network
from ...engine.prompter import Prompter
from ...engine.workspace import Workspace
from .. import stock
from ..apply import apply_to_model
from ..hparams import STATISTICS, HyperParams
from .contexts import in_context, with_written_contexts
from .schedule import Schedule
from .trainer import ICETrainer

apply_ice_to_model = apply_to_model


@dataclass(kw_only=True)
class FTMHyperParams(HyperParams):
    """Fine-tuning on the target's tokens."""

    name = "FT-M"
    aliases = ("FT",)
    stock_keys: ClassVar = {**stock.FINE_TUNING, "objective_optimization": Literal["target_new"]}
    unused = STATISTICS
    needs_subject = False
    #: Whether every token of the target is asked for at the prompt's last position.
    at_prompt_end: ClassVar[bool] = False

    alg_name: str = "FT-M"
    num_steps: PositiveInt | None = None
    lr: PositiveFloat | None = None
    lr_growth: NonNegativeFloat = 0.25
    weight_decay: NonNegativeFloat = 0.0
    norm_constraint: PositiveFloat | Literal[False] | None = None
    stop_loss: NonNegativeFloat = 0.2
    lora_rank: PositiveInt | None = None
    chat_kl_factor: NonNegativeFloat = 3.75

    def schedule(self, network: Network, for_chat: bool) -> Schedule:
        """The settings that are given, and for the others what suits the job."""
        default = (
            Schedule.for_chat(network, self.layers)
            if for_chat
            else Schedule(self.layers_of(network))
        )
        given = {name: getattr(self, name) for name in ("num_steps", "lr", "norm_constraint")}
        return replace(
            default, **{name: value for name, value in given.items() if value is not None}
        )

    def layers_of(self, network: Network) -> list[int]:
        first = network.depth * 2 // 3
        return self.layers or list(range(first, first + max(1, network.depth // 6)))

    def check_settings(self, network: Network) -> None:
        super().check_settings(network)
        if self.lora_rank and self.norm_constraint not in (None, False, Schedule.norm_constraint):
            raise InputError("norm_constraint: a LoRA cannot be clamped; set it to false")

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        network, tokenizer = work.network, work.prompter.tokenizer
        trainer = ICETrainer(network.model, tokenizer, requests, self, network)
        for name, update in trainer.train().items():
            work.recording.write(name, update)


@dataclass(kw_only=True)
class FTLHyperParams(FTMHyperParams):
    name = "FT-L"
    stock_keys: ClassVar = {
        **stock.FINE_TUNING,
        "objective_optimization": Annotated[
            Literal["prompt_last"], BeforeValidator(stock.spelt_right)
        ],
    }
    at_prompt_end = True

    alg_name: str = "FT-L"


@dataclass(kw_only=True)
class ICEHyperParams(FTMHyperParams):
    name = "ICE"
    stock_keys: ClassVar = {
        **stock.FINE_TUNING,
        # The authors' YAMLs have these. Their code never applies the constraint.
        "objective_optimization": Literal["target_and_completion_with_context"],
        "grad_norm_constraint": float,
    }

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
    print_kl: bool = False

    def check(self, prompter: Prompter, request: Request) -> None:
        super().check(prompter, request)
        for answer, _ in request.answers if self.ice_weight else ():
            in_context(prompter, request, answer, self.max_new_tokens)

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        if self.context_model and self.ice_weight:
            requests = with_written_contexts(
                work,
                requests,
                self.context_model,
                self.num_contexts,
                self.seed,
                self.max_new_tokens,
            )
        super().edit(work, requests)
