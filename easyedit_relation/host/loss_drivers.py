"""FT and LoRA. They have no value vector, so FE weighs the loss of each answer."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import torch
from pydantic import BeforeValidator
from torch import Tensor

from ..data.requests import Request
from ..engine.hooks import swapped
from ..engine.workspace import Workspace
from ..methods import stock
from ..methods.hparams import STATISTICS
from .access import need
from .driver import Driver

if TYPE_CHECKING:
    from .editors import HostEditorHyperParams


class LossDriver(Driver):
    unused = STATISTICS

    def train(self, requests: Sequence[Request], patches: ExitStack, padding_side: str) -> Any:
        rows = [(request, *answer) for request in requests for answer in request.answers]
        records = [
            {"prompt": request.prompt, "subject": request.subject, "target_new": answer}
            for request, answer, _ in rows
        ]
        weights = torch.tensor([weight for *_, weight in rows])[:, None, None]

        def weigh(output: Tensor) -> Tensor:
            # Scaling a row's gradient is scaling its loss, and leaves the host's loop as it is.
            output.register_hook(lambda gradient: gradient * weights.to(gradient))
            return output

        head = need("util.nethook:Trace")(
            self.work.network.head, retain_output=False, edit_output=weigh
        )
        patches.enter_context(head)
        return self.apply(records, self.native(batch_size=len(records)), padding_side)


class FTDriver(LossDriver):
    hparams_class = "models.ft:FTHyperParams"
    main_module = "models.ft.ft_main"
    departures: ClassVar = {
        "num_steps": 25,
        "lr": 5e-4,
        "kl_factor": 0,
        "objective_optimization": "target_new",
    }
    stock_keys: ClassVar = {
        **stock.FINE_TUNING,
        "objective_optimization": Annotated[
            Literal["target_new", "prompt_last"], BeforeValidator(stock.spelt_right)
        ],
    }

    def native(self, **overrides: Any) -> Any:
        # FT would train the biases too, and only weights can be saved and undone.
        template = f"{self.work.network.anatomy.rewrite_module_tmp}.weight"
        return super().native(**overrides, rewrite_module_tmp=template)

    def run(self, requests: Sequence[Request], patches: ExitStack) -> None:
        # Each objective finds its tokens on one side of the padding only.
        at_last_token = self.hparams.extra.get("objective_optimization") == "prompt_last"
        self.train(requests, patches, "right" if at_last_token else "left")


class LoRADriver(LossDriver):
    hparams_class = "models.lora:LoRAHyperParams"
    main_module = "models.lora.lora_main"
    departures: ClassVar = {
        "lora_type": "lora",
        "num_steps": 30,
        "lr": 5e-3,
        "rank": 8,
        "lora_alpha": 32,
        "lora_dropout": 0.1,
        "kl_factor": 0,
    }
    stock_keys = stock.LORA

    def __init__(self, work: Workspace, hparams: "HostEditorHyperParams") -> None:
        super().__init__(work, hparams)
        self.layers = hparams.layers or list(range(work.network.depth))

    def modules(self) -> list[str]:
        anatomy = self.work.network.anatomy
        default = [anatomy.rewrite_module_tmp.partition("{}.")[2]]
        endings = tuple(f".{name}" for name in self.hparams.extra.get("target_modules", default))
        blocks = tuple(f"{anatomy.layer_module_tmp.format(layer)}." for layer in self.layers)
        names = dict(self.model.named_modules())
        return [name for name in names if name.startswith(blocks) and name.endswith(endings)]

    def native(self, **overrides: Any) -> Any:
        return super().native(**overrides, layers=[], target_modules=self.modules())

    def run(self, requests: Sequence[Request], patches: ExitStack) -> None:
        model, wrap = self.model, self.main.get_peft_model
        patches.enter_context(swapped(model.config, "use_cache", model.config.use_cache))
        patches.callback(model.gradient_checkpointing_disable)
        patches.callback(model.disable_input_require_grads)

        def merged_afterwards(*args: Any) -> Any:
            adapted = wrap(*args)
            patches.callback(vars(model).pop, "peft_config", None)
            patches.callback(adapted.merge_and_unload)
            return adapted

        patches.enter_context(swapped(self.main, "get_peft_model", merged_afterwards))
        self.train(requests, patches, "left")
