"""Editing and unlearning for language models, alone or as a plugin for EasyEdit."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Each name is imported at first use, so that `--help` does not wait for torch.
_HOMES = {
    "register": "host.plugin",
    "HostEditorHyperParams": "host.editors",
    "RelationEditor": "editor",
    "compare": "comparison",
    "analyse": "analyses",
    "Builder": "builder.build",
    "add_training_prompts": "builder.writer",
    "RelationCase": "data.cases",
    "ReEditBenchDataset": "data.datasets",
    "read_cases": "data.datasets",
    "InputError": "data.errors",
    "apply_to_model": "methods.apply",
    "last_batch": "methods.apply",
    "load_hparams": "methods.table",
    "hparams_for": "methods.table",
    "RelinkHyperParams": "methods.relink.method",
    "apply_relink_to_model": "methods.relink.method",
    "SPaEditHyperParams": "methods.spaedit",
    "apply_spaedit_to_model": "methods.spaedit",
    "FEHyperParams": "methods.fe",
    "FETransformer": "methods.fe",
    "apply_fe_to_model": "methods.fe",
    "ICEHyperParams": "methods.ice.settings",
    "ICETrainer": "methods.ice.trainer",
    "apply_ice_to_model": "methods.ice.settings",
    "FTMHyperParams": "methods.ice.settings",
    "FTLHyperParams": "methods.ice.settings",
    "DOGEHyperParams": "methods.unlearning.doge",
    "DOGETrainer": "methods.unlearning.trainer",
    "apply_doge_to_model": "methods.unlearning.doge",
    "Unlearner": "unlearner",
    "FactCase": "data.facts",
    "ROMEHyperParams": "methods.rome",
    "AlphaEditHyperParams": "methods.alphaedit",
    "MEMITHyperParams": "methods.memit",
    "RECTHyperParams": "methods.rect",
    "PRUNEHyperParams": "methods.prune",
    "NSEHyperParams": "methods.nse",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
