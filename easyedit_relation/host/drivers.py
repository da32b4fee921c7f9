"""Driving each of the host's editors: its settings, its faults, and where FE's blend goes in.

The patches here last for one call. docs/easyedit.md lists the faults that they work around.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import MISSING, asdict, fields
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from ..data.errors import InputError, unknown_name
from ..data.requests import Request
from ..data.text import find_subject
from ..engine.hooks import swapped
from ..engine.workspace import Workspace
from ..methods.hparams import HyperParams
from ..methods.locate import PREFIXES
from .access import need

if TYPE_CHECKING:
    from .editors import HostEditorHyperParams

#: The values of the host's stock YAMLs, for settings that its classes require.
_STOCK = {
    "layer_selection": "all",
    "fact_token": "subject_last",
    "v_lr": 0.5,
    "v_num_grad_steps": 20,
    "v_weight_decay": 0.5,
    "clamp_norm_factor": 0.75,
    "kl_factor": 0.0625,
    "mom2_adjustment": True,
    "mom2_update_weight": 15_000,
    "context_template_length_params": [[5, 10], [10, 10]],
    "nullspace_threshold": 2e-2,
    "L2": 10,
    "P_loc": os.devnull,
    "weight_decay": 0,
    "norm_constraint": False,
}


class Driver:
    hparams_class: ClassVar[str]
    main_module: ClassVar[str]

    def __init__(self, work: Workspace, hparams: "HostEditorHyperParams") -> None:
        self.work, self.hparams, self.model = work, hparams, work.network.model
        self.layers = hparams.layers_of(work.network)
        self.main = need(self.main_module)

    @classmethod
    def departures(cls, twin: HyperParams) -> dict[str, Any]:
        """Where this editor's usual settings differ from those of our MEMIT or AlphaEdit."""
        return {}

    def modules(self) -> list[str]:
        """The modules whose weights the editor changes."""
        return [self.work.network.projection(layer) for layer in self.layers]

    def run(self, requests: Sequence[Request], patches: ExitStack) -> None:
        raise NotImplementedError

    def native(self, **overrides: Any) -> Any:
        """The host's own settings object."""
        network, host_class = self.work.network, need(self.hparams_class)
        accepted = {setting.name: setting for setting in fields(host_class)}
        for name in self.hparams.extra.keys() - accepted.keys():
            raise unknown_name(f"{self.hparams.alg_name} setting", name, accepted)
        given = {name: value for name, value in self.hparams.to_dict().items() if value is not None}
        mlp = network.anatomy.rewrite_module_tmp.rpartition(".")[0]
        settings = {
            **_STOCK,
            **asdict(network.anatomy),
            "mlp_module_tmp": mlp,
            "attn_module_tmp": "",
            "lm_head_module": next(n for n, m in self.model.named_modules() if m is network.head),
            "v_loss_layer": network.depth - 1,
            **given,
            **need("util.hparams:HyperParams").construct_float_from_scientific_notation(
                dict(self.hparams.extra)
            ),
            "layers": self.layers,
            "device": str(network.device),
            **overrides,
        }
        if "mom2_dataset" in accepted:
            settings |= self._statistics(settings)
        for name, setting in accepted.items():
            if name not in settings and setting.default is MISSING:
                raise InputError(f"EasyEdit's {self.hparams.alg_name} needs the setting {name}")
        return host_class(**{name: value for name, value in settings.items() if name in accepted})

    def _statistics(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Point the host at the same files as our methods use."""
        if not settings["mom2_adjustment"] and self.hparams.alg_name == "ROME":
            return {"stats_dir": "", "mom2_dataset": "", "mom2_n_samples": 0}
        statistics = self.hparams.statistics(self.work)
        statistics.spectra(self.layers)
        self.shelf = shelf = statistics.shelf(self.layers)
        return {
            "stats_dir": str(shelf.stats_dir),
            "mom2_dataset": shelf.dataset,
            "mom2_n_samples": shelf.size,
            "mom2_dtype": shelf.dtype,
        }

    def apply(self, records: list[dict[str, Any]], native: Any, padding_side: str = "right") -> Any:
        tokenizer = self.work.prompter.tokenizer
        with (
            swapped(tokenizer, "padding_side", padding_side),
            swapped(tokenizer, "pad_token", tokenizer.pad_token or tokenizer.eos_token),
        ):
            apply = need("util.alg_dict:ALG_DICT")[self.hparams.alg_name]
            return apply(self.model, tokenizer, records, native)[0]


class ValueDriver(Driver):
    """An editor that optimises a value for each request. FE interpolates two such values."""

    #: The host's function that returns the value, or something linear in it.
    optimiser: ClassVar[str] = "compute_z"

    def run(self, requests: Sequence[Request], patches: ExitStack) -> None:
        native = self.native()
        optimise = getattr(self.main, self.optimiser)
        patches.enter_context(swapped(self.main, self.optimiser, _blending(optimise)))
        if hasattr(self, "shelf"):
            patches.enter_context(swapped(self.model.config, "_name_or_path", self.shelf.model))
        self.edit([_record(request) for request in requests], native, patches)

    def edit(self, records: list[dict[str, Any]], native: Any, patches: ExitStack) -> None:
        contexts = [["{}"], self.templates(PREFIXES)]
        patches.enter_context(swapped(self.main, "CONTEXT_TEMPLATES_CACHE", contexts))
        patches.enter_context(swapped(self.main, "COV_CACHE", {}))
        self.apply(records, native)

    def templates(self, count: int) -> list[str]:
        """Our prefixes, because the host's are garbled and are kept from model to model."""
        with torch.no_grad():
            prefixes = self.work.prefixes(count, self.hparams.seed)
        return [prefix.replace("{", " ").replace("}", " ") + "{}" for prefix in prefixes]


class MEMITDriver(ValueDriver):
    hparams_class = "models.memit:MEMITHyperParams"
    main_module = "models.memit.memit_main"


class AlphaEditDriver(ValueDriver):
    hparams_class = "models.alphaedit:AlphaEditHyperParams"
    main_module = "models.alphaedit.AlphaEdit_main"

    def edit(self, records: list[dict[str, Any]], native: Any, patches: ExitStack) -> None:
        work, names = self.work, self.modules()
        labels = [
            work.prompter.encode(record["text"], record["subject"]).up_to(native.fact_token)
            for record in records
        ]
        spectra = self.hparams.statistics(work).spectra(self.layers)
        identity = torch.eye(work.network.key_size)
        spaces = [spectra[layer].null_space(native.nullspace_threshold) for layer in self.layers]
        histories = [work.ledger.histories[name].without(set(labels)) for name in names]
        # The host keeps these in globals that outlive the model, the layers and any undo.
        state = {
            "P": torch.stack([space.project(identity) for space in spaces]),
            "cache_c": torch.stack([h.matrix().T @ h.matrix() if h else 0 * identity for h in histories]),
            "P_loaded": True,
            "cache_c_new": True,
        }
        for name, value in state.items():
            vars(self.main).setdefault(name, None)
            patches.enter_context(swapped(self.main, name, value))
        compute_keys = self.main.compute_ks

        def remembering(*args: Any) -> Tensor:
            keys = compute_keys(*args)
            work.recording.protect(work.network.projection(args[4]), labels, keys.float())
            return keys

        patches.enter_context(swapped(self.main, "compute_ks", remembering))
        native.P_loc = os.devnull
        super().edit(records, native, patches)


class ROMEDriver(ValueDriver):
    hparams_class = "models.rome:ROMEHyperParams"
    main_module = "models.rome.rome_main"
    optimiser = "compute_v"

    @classmethod
    def departures(cls, twin: HyperParams) -> dict[str, Any]:
        return {"clamp_norm_factor": 4}

    def __init__(self, work: Workspace, hparams: "HostEditorHyperParams") -> None:
        super().__init__(work, hparams)
        self.layers = self.layers[-1:]

    def edit(self, records: list[dict[str, Any]], native: Any, patches: ExitStack) -> None:
        count = sum(number for _, number in native.context_template_length_params)
        contexts = ["{}", *self.templates(count)]
        patches.enter_context(swapped(self.main, "CONTEXT_TEMPLATES_CACHE", contexts))
        patches.enter_context(swapped(need("models.rome.compute_u"), "inv_mom2_cache", {}))
        # ROME reads only the first request of a call.
        for record in records:
            self.apply([record], native)


class LossDriver(Driver):
    """An editor that descends a loss. FE weighs the loss of each answer."""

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

        head = need("util.nethook:Trace")(self.work.network.head, retain_output=False, edit_output=weigh)
        patches.enter_context(head)
        return self.apply(records, self.native(batch_size=len(records)), padding_side)


class FTDriver(LossDriver):
    hparams_class = "models.ft:FTHyperParams"
    main_module = "models.ft.ft_main"

    @classmethod
    def departures(cls, twin: HyperParams) -> dict[str, Any]:
        return {"num_steps": 25, "lr": 5e-4, "objective_optimization": "target_new"}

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

    @classmethod
    def departures(cls, twin: HyperParams) -> dict[str, Any]:
        return {"lora_type": "lora", "num_steps": 30, "lr": 5e-3, "rank": 8, "lora_alpha": 32, "lora_dropout": 0.1}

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


DRIVERS: dict[str, type[Driver]] = {
    "AlphaEdit": AlphaEditDriver,
    "MEMIT": MEMITDriver,
    "ROME": ROMEDriver,
    "FT": FTDriver,
    "LoRA": LoRADriver,
}


def _record(request: Request) -> dict[str, Any]:
    """A request with its subject as the one placeholder, which the host then fills."""
    start, end = find_subject(request.prompt, request.subject)
    before, subject, after = request.prompt[:start], request.prompt[start:end], request.prompt[end:]
    if subject in before + after or {"{", "}"} & set(request.prompt + request.target):
        raise InputError(f"{request}: EasyEdit's editors take no braces, and the subject only once")
    return {
        "prompt": f"{before}{{}}{after}",
        "text": request.prompt,
        "subject": subject,
        "target_new": request.target,
        "answers": request.answers,
    }


def _blending(optimise: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def blended(model: Any, tok: Any, record: dict[str, Any], *args: Any) -> Tensor:
        values = [
            weight * optimise(model, tok, {**record, "target_new": f" {answer}"}, *args)
            for answer, weight in record["answers"]
        ]
        return torch.stack(values).sum(0).detach()

    return blended
