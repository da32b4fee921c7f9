"""The one table of methods, and the way from a name or a YAML to a method's settings."""

import logging
from pathlib import Path

import easyedit_relation

from ..data.errors import InputError, unknown_name
from ..data.files import PathLike
from ..data.settings import read_settings, yaml_path
from .alphaedit import AlphaEditHyperParams
from .fe import FEHyperParams
from .hparams import HyperParams
from .ice.settings import FTLHyperParams, FTMHyperParams, ICEHyperParams
from .memit import MEMITHyperParams
from .nse import NSEHyperParams
from .prune import PRUNEHyperParams
from .rect import RECTHyperParams
from .relink.method import RelinkHyperParams
from .rome import ROMEHyperParams
from .spaedit import SPaEditHyperParams
from .stock import spelt_right
from .unlearning.baselines import (
    DPOHyperParams,
    GradAscentHyperParams,
    GradDiffHyperParams,
    NPOHyperParams,
    RMUHyperParams,
)
from .unlearning.doge import DOGEHyperParams

log = logging.getLogger(__name__)

METHODS: tuple[type[HyperParams], ...] = (
    RelinkHyperParams,
    SPaEditHyperParams,
    FEHyperParams,
    AlphaEditHyperParams,
    MEMITHyperParams,
    RECTHyperParams,
    PRUNEHyperParams,
    NSEHyperParams,
    ROMEHyperParams,
    ICEHyperParams,
    FTMHyperParams,
    FTLHyperParams,
    DOGEHyperParams,
    GradAscentHyperParams,
    GradDiffHyperParams,
    NPOHyperParams,
    DPOHyperParams,
    RMUHyperParams,
)
HOST_EDITORS = ("AlphaEdit", "MEMIT", "ROME", "FT", "LoRA")
HOST_PREFIX = "easyedit:"
_OTHER_NAMES = {"ice-ft": "ice", "ga": "gradascent", "gd": "graddiff"}
_OBJECTIVES = {"target_new": "FT-M", "prompt_last": "FT-L"}

_PACKAGE = Path(__file__).parents[1]
#: A wheel has the YAMLs inside the package; a checkout has them beside it.
HPARAMS = _PACKAGE / "hparams" if (_PACKAGE / "hparams").exists() else _PACKAGE.parent / "hparams"


def method_of(path: PathLike) -> type[HyperParams] | None:
    """The method of ours that a YAML's `alg_name` picks, if any."""
    alg_name = _alg_name(path).casefold()
    return next((method for method in METHODS if method.alg_name.casefold() == alg_name), None)


def load_hparams(path: PathLike, as_editor: bool = False) -> HyperParams:
    """The settings in a YAML for any method of ours, or for one of EasyEdit's editors."""
    # Inside EasyEdit this name is taken, by a method that edits no weights.
    method = ICEHyperParams if _alg_name(path).casefold() == "ice" else method_of(path)
    if as_editor and method is FEHyperParams:
        raise InputError(f"{path}: FE cannot be FE's editor")
    if method is None and _alg_name(path) not in HOST_EDITORS:
        names = [*(method.alg_name for method in METHODS), *HOST_EDITORS]
        raise InputError(f"{path}: {unknown_name('alg_name', _alg_name(path), names)}")
    return (method or easyedit_relation.HostEditorHyperParams).from_hparams(path)


def hparams_for(method: str, model_name: str, path: PathLike | None = None) -> HyperParams:
    """The settings for a method's name: from `path`, else the model's own YAML, else defaults."""
    name, with_fe = parse_method(method)
    if path is None:
        hparams = _shipped(name, model_name)
        fe_path = _shipped_path("FE", model_name) if with_fe else None
        fe = FEHyperParams.from_hparams(fe_path) if fe_path else FEHyperParams()
        return FEHyperParams(hparams, gamma=fe.gamma) if with_fe else hparams
    if counterpart := _counterpart(name, path):
        hparams, name = counterpart.from_hparams(path), counterpart.name
    else:
        hparams = load_hparams(path)
    if with_fe and not isinstance(hparams, FEHyperParams):
        hparams = FEHyperParams(hparams)
    if method.casefold() != "fe" and method_name(hparams) != (name + "+fe" * with_fe).casefold():
        raise InputError(f"{path} sets up {method_name(hparams)}, but the method is {method}")
    return hparams


def parse_method(method: str) -> tuple[str, bool]:
    """The editor that a name such as `spaedit+fe` picks, and whether FE goes on top."""
    names = [m.name for m in METHODS if m is not FEHyperParams]
    names += [HOST_PREFIX + editor for editor in HOST_EDITORS]
    wanted = method.strip().casefold()
    base = "spaedit" if wanted == "fe" else wanted.removesuffix("+fe")
    for name in names:
        if name.casefold() == _OTHER_NAMES.get(base, base):
            return name, base != wanted
    raise unknown_name("method", method.removesuffix("+fe"), [name.casefold() for name in names])


def is_unlearning(method: str) -> bool:
    name, _ = parse_method(method)
    return any(known.unlearns for known in METHODS if known.name == name)


def method_name(hparams: HyperParams) -> str:
    """The name that would pick these settings' method on the command line."""
    if isinstance(hparams, FEHyperParams):
        return f"{method_name(hparams.editor)}+fe"
    return (hparams.name if type(hparams) in METHODS else HOST_PREFIX + hparams.alg_name).casefold()


def _counterpart(name: str, path: PathLike) -> type[HyperParams] | None:
    """Our method of that name, if the YAML is one that EasyEdit or its authors wrote for it."""
    alg_name = _alg_name(path).casefold()
    methods = {method.name: method for method in METHODS}
    if name not in methods or alg_name not in map(str.casefold, (name, *methods[name].aliases)):
        return None
    # EasyEdit's FT is FT-M or FT-L by its objective.
    meant = _OBJECTIVES.get(spelt_right(_setting(path, "objective_optimization")), name)
    if alg_name == "ft" and name in _OBJECTIVES.values() and meant != name:
        log.warning("%s: its objective_optimization makes the method %s", path, meant.casefold())
        return methods[meant]
    return methods[name]


def _alg_name(path: PathLike) -> str:
    return _setting(path, "alg_name")


def _setting(path: PathLike, name: str) -> str:
    settings = {key.casefold(): value for key, value in read_settings(yaml_path(path)).items()}
    return str(settings.get(name, ""))


def _shipped(name: str, model_name: str) -> HyperParams:
    if name.startswith(HOST_PREFIX):
        editor = name.removeprefix(HOST_PREFIX)
        # Our twin's settings, where there is one, so that the two compare on equal terms.
        twin = _shipped(editor if editor == "AlphaEdit" else "MEMIT", model_name)
        return easyedit_relation.HostEditorHyperParams.like(editor, twin)
    (method,) = (method for method in METHODS if method.name == name)
    path = _shipped_path(name, model_name)
    return method.from_hparams(path) if path else method()


def _shipped_path(folder: str, model_name: str) -> Path | None:
    """A YAML is for the model that its file is named after, or that its `model_name` names."""
    wanted = Path(model_name).name.casefold()
    for path in sorted((HPARAMS / folder).glob("*.yaml"), key=lambda path: path.stem):
        named = Path(read_settings(path).get("model_name", path.stem)).name
        if wanted in (path.stem.casefold(), named.casefold()):
            return path
    return None
