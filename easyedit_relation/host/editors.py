"""EasyEdit's own editors as methods of ours, for FE to go on top of and `compare` to run."""

import io
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import PreTrainedTokenizerBase

from ..data.errors import InputError, unknown_name
from ..data.requests import Request
from ..engine.delta import Update, matrix_of
from ..engine.prompter import Prompter
from ..engine.workspace import Workspace
from ..methods.hparams import HyperParams, validated
from ..methods.table import HOST_EDITORS
from .access import seed_host
from .driver import Driver
from .loss_drivers import FTDriver, LoRADriver
from .value_drivers import AlphaEditDriver, MEMITDriver, ROMEDriver

DRIVERS: dict[str, type[Driver]] = {
    "AlphaEdit": AlphaEditDriver,
    "MEMIT": MEMITDriver,
    "ROME": ROMEDriver,
    "FT": FTDriver,
    "LoRA": LoRADriver,
}


@dataclass(kw_only=True)
class HostEditorHyperParams(HyperParams):
    """The settings of the host's editor `alg_name`. Those that we do not share are in `extra`."""

    name = "EasyEdit"

    alg_name: str = "AlphaEdit"
    #: The host's editors compute in the model's own type.
    precision: Literal["auto", "float32"] = "auto"
    extra: dict[str, Any] = field(default_factory=dict)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "extra":
            value = {key: self._checked(key, own) for key, own in value.items()}
        if name in self.setting_names() or name in self.stock_keys:
            super().__setattr__(name, value)
        elif name in self.extra or name in self._driver.accepted():
            self.extra = self.extra | {name: value}
        else:
            raise self._unknown(name, self.settable())

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("extra", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.extra[name]

    @property
    def unused(self) -> frozenset[str]:  # type: ignore[override]
        return self._driver.unused

    @property
    def _driver(self) -> type[Driver]:
        if self.alg_name not in DRIVERS:
            raise unknown_name("EasyEdit editor", self.alg_name, HOST_EDITORS)
        return DRIVERS[self.alg_name]

    def _checked(self, name: str, value: Any) -> Any:
        return validated(name, self._driver.stock_keys.get(name, Any), value)

    def settable(self) -> list[str]:
        return [*super().settable(), *self._driver.accepted()]

    @classmethod
    def from_settings(cls, settings: dict[str, Any], folder: Path) -> "HostEditorHyperParams":
        if (alg_name := settings.get("alg_name")) not in HOST_EDITORS:
            raise unknown_name("EasyEdit editor", str(alg_name), HOST_EDITORS)
        # LoRA's YAMLs say "all layers" with an empty list.
        shared = {k: v for k, v in settings.items() if k in cls.setting_names() and v != []}
        return cls(**shared, extra={k: v for k, v in settings.items() if k not in shared})

    @classmethod
    def like(cls, editor: str, twin: HyperParams) -> "HostEditorHyperParams":
        """Settings that follow one of our methods', as far as the editor shares them."""
        driver = DRIVERS[editor]
        shared = {*driver.accepted(), *cls.setting_names()} - driver.unused
        settings = {k: v for k, v in twin.to_dict().items() if v is not None and k in shared}
        if editor == "ROME" and twin.layers:
            # Where the twin spreads its update over several layers, ROME writes to the last.
            settings["layers"] = twin.layers[-1:]
        return cls.from_settings({**settings, **driver.departures, "alg_name": editor}, Path())

    def edits_for_chat(self, tokenizer: PreTrainedTokenizerBase) -> bool:
        return False

    def check(self, prompter: Prompter, request: Request) -> None:
        super().check(prompter, request)
        self._driver.check(prompter, request)

    def prepare(self, work: Workspace) -> None:
        self._driver(work, self).native()

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        if work.prompter.use_chat_template:
            raise InputError(f"use_chat_template: EasyEdit's {self.alg_name} does not apply it")
        driver, model = self._driver(work, self), work.network.model
        before = {name: matrix_of(model, name).clone() for name in driver.modules()}
        seed_host(self.seed)
        try:
            # The host prints a line at every step.
            with ExitStack() as patches, redirect_stdout(io.StringIO()), torch.enable_grad():
                driver.run(requests, patches)
            changes = {name: matrix_of(model, name).float() - before[name] for name in before}
        finally:
            # Written again through the ledger, the change can be undone and saved like any other.
            for name, matrix in before.items():
                matrix_of(model, name).copy_(matrix)
            model.zero_grad()
        for name, change in changes.items():
            work.recording.write(name, Update(None, change))
