"""Registration. Every lasting change that the plugin makes to EasyEdit is in `register`."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from ..data.datasets import ReEditBenchDataset
from ..methods.hparams import HyperParams
from ..methods.table import HOST_PREFIX, METHODS
from . import calls
from .access import import_host, need
from .reading import REPLACED

#: Methods of `BaseEditor` that are wrapped. For the host's own algorithms they run untouched.
_WRAPPERS: dict[str, Callable[..., Any]] = {
    # It picks a loader by parts of the model's name, and refuses SmolLM2, Gemma, Phi and more.
    "__init__": calls.initialise,
    # These two drop the fields that they do not know, such as old_prompt.
    "edit": calls.edit,
    "batch_edit": calls.batch_edit,
    # It asserts a batch size of 1. Neither it nor batch_edit knows the relation metrics.
    "edit_requests": calls.edit_requests,
    # It asks through a chat template and system prompt of its own, whatever was edited.
    "generate_edit": calls.generate_edit,
}
#: What the wrappers reach for while they run.
_USED = (
    "editors.editor:_prepare_requests",
    "editors.editor:compute_edit_quality",
    "util.nethook:TraceDict",
    *(f"{module}:{name}" for module, name, _ in REPLACED),
)


def register() -> None:
    """Make our methods available to `BaseEditor`. Calling it again changes nothing."""
    for package in import_host():
        _register_in(partial(need, package=package))


def _register_in(host: Callable[[str], Any]) -> None:
    # All looked up first, so that a host that lacks something is left as it was.
    algorithms, datasets = host("util.alg_dict:ALG_DICT"), host("util.alg_dict:DS_DICT")
    originals = {name: host(f"editors.editor:BaseEditor.{name}") for name in _WRAPPERS}
    is_batchable = host("editors.batch_editor:BatchEditor.is_batchable_method")
    for name in _USED:
        host(name)
    if datasets.get("reeditbench") is ReEditBenchDataset:
        return

    ours = {method.alg_name: calls.apply_in_host for method in METHODS}
    algorithms.update(ours)
    datasets["reeditbench"] = ReEditBenchDataset
    # batch_edit accepts only a fixed list of names.
    host("editors.batch_editor:BatchEditor").is_batchable_method = staticmethod(
        lambda name: name in ours or name.startswith(HOST_PREFIX) or is_batchable(name)
    )
    for name, wrapper in _WRAPPERS.items():
        setattr(host("editors.editor:BaseEditor"), name, _for_ours(originals[name], wrapper))


def _for_ours(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def method(editor: Any, *args: Any, **kwargs: Any) -> Any:
        # __init__ gets the settings as its argument; later calls find them on the editor.
        hparams = getattr(editor, "hparams", None) or next(iter([*args, *kwargs.values()]), None)
        if isinstance(hparams, HyperParams):
            return wrapper(original, editor, *args, **kwargs)
        return original(editor, *args, **kwargs)

    return method
