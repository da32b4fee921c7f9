"""FT and LoRA. They have no value vector, so FE weighs the loss of each answer."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from ..data.requests import Request
from ..engine.hooks import swapped
from ..engine.workspace import Workspace
from .access import need
from .driver import Driver

if TYPE_CHECKING:
    from .editors import HostEditorHyperParams


class LossDriver(Driver):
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
    departures: ClassVar = {"num_steps": 25, "lr": 5e-4, "objective_optimization": "target_new"}

    def run(self, requests: Sequence[Request], patches: ExitStack) -> None:
        # FT would train the biases too, and only weights can be saved and undone.
        template = f"{self.work.network.anatomy.rewrite_module_tmp}.weight"
        patches.enter_context(swapped(self.hparams, "rewrite_module_tmp", template))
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
    }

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
