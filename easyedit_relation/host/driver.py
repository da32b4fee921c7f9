"""Driving one of the host's editors: its settings, and a call to it.

The drivers' patches last for one call. docs/easyedit.md lists the faults that they work around.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import MISSING, Field, asdict, fields
from typing import TYPE_CHECKING, Any, ClassVar

from ..data.errors import InputError, unknown_name
from ..data.requests import Request
from ..engine.hooks import swapped
from ..engine.prompter import Prompter
from ..engine.workspace import Workspace
from ..methods import stock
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
    "weight_decay": 0,
    "norm_constraint": False,
}


class Driver:
    hparams_class: ClassVar[str]
    main_module: ClassVar[str]
    #: Where this editor's usual settings differ from those of our MEMIT or AlphaEdit.
    departures: ClassVar[dict[str, Any]] = {}
    #: The values that may pass, of keys that the editor does not read or that we take over.
    stock_keys: ClassVar[stock.Keys]
    #: The settings of ours that it never reads.
    unused: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, work: Workspace, hparams: "HostEditorHyperParams") -> None:
        self.work, self.hparams, self.model = work, hparams, work.network.model
        self.layers = hparams.layers_of(work.network)
        self.main = need(self.main_module)

    @classmethod
    def accepted(cls) -> dict[str, Field[Any]]:
        """The fields of the host's class of settings."""
        return {setting.name: setting for setting in fields(need(cls.hparams_class))}

    @staticmethod
    def check(prompter: Prompter, request: Request) -> None:
        """Refuse a request that the editor would stop at."""

    def modules(self) -> list[str]:
        """The modules whose weights the editor changes."""
        return [self.work.network.projection(layer) for layer in self.layers]

    def run(self, requests: Sequence[Request], patches: ExitStack) -> None:
        raise NotImplementedError

    def native(self, **overrides: Any) -> Any:
        """The host's own settings object."""
        network, host_class, accepted = self.work.network, need(self.hparams_class), self.accepted()
        for name in self.hparams.extra.keys() - accepted.keys():
            raise unknown_name(f"{self.hparams.alg_name} setting", name, accepted)
        given = {name: value for name, value in self.hparams.to_dict().items() if value is not None}
        mlp = network.anatomy.rewrite_module_tmp.rpartition(".")[0]
        # MEMIT looks among the parameters, where a tied head goes by the embedding's name.
        head = next(n for n, p in self.model.named_parameters() if p is network.head.weight)
        settings = {
            **_STOCK,
            **self.departures,
            **asdict(network.anatomy),
            "mlp_module_tmp": mlp,
            "attn_module_tmp": "",
            "v_loss_layer": network.depth - 1,
            **given,
            **need("util.hparams:HyperParams").construct_float_from_scientific_notation(
                dict(self.hparams.extra)
            ),
            "lm_head_module": head.removesuffix(".weight"),
            "layers": self.layers,
            "device": str(network.device),
            **overrides,
        }
        for name, setting in accepted.items():
            if name not in settings and setting.default is MISSING:
                raise InputError(f"EasyEdit's {self.hparams.alg_name} needs the setting {name}")
        return host_class(**{name: value for name, value in settings.items() if name in accepted})

    def apply(self, records: list[dict[str, Any]], native: Any, padding_side: str = "right") -> Any:
        tokenizer = self.work.prompter.tokenizer
        with (
            swapped(tokenizer, "padding_side", padding_side),
            swapped(tokenizer, "pad_token", tokenizer.pad_token or tokenizer.eos_token),
        ):
            apply = need("util.alg_dict:ALG_DICT")[self.hparams.alg_name]
            return apply(self.model, tokenizer, records, native)[0]
