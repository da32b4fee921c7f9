"""EasyEdit's own editors as methods of ours, for FE to go on top of and `compare` to run."""

import io
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch

from ..data.errors import InputError, unknown_name
from ..data.requests import Request
from ..engine.delta import Update, matrix_of
from ..engine.workspace import Workspace
from ..methods.hparams import HyperParams
from ..methods.table import HOST_EDITORS
from .access import need, seed_host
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
    extra: dict[str, Any] = field(default_factory=dict)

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
        accepted = {setting.name for setting in fields(need(DRIVERS[editor].hparams_class))}
        settings = {
            name: value
            for name, value in twin.to_dict().items()
            if value is not None and (name in accepted or name in cls.setting_names())
        }
        settings |= DRIVERS[editor].departures
        return cls.from_settings({**settings, "alg_name": editor}, Path())

    def prepare(self, work: Workspace) -> None:
        DRIVERS[self.alg_name](work, self).native()

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        if self.use_chat_template:
            raise InputError(f"EasyEdit's {self.alg_name} does not apply chat templates")
        driver, model = DRIVERS[self.alg_name](work, self), work.network.model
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
