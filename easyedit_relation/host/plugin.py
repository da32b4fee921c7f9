"""Registration. Every lasting change that the plugin makes to EasyEdit is in `register`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ..data.datasets import ReEditBenchDataset
from ..methods.hparams import HyperParams
from ..methods.table import METHODS
from . import calls
from .access import need

#: Methods of `BaseEditor` that are wrapped. For the host's own algorithms they run untouched.
_WRAPPERS: dict[str, Callable[..., Any]] = {
    # It picks a loader by parts of the model's name, and refuses SmolLM2, Gemma, Phi and more.
    "__init__": calls.initialise,
    # These two drop the fields that they do not know, such as old_prompt.
    "edit": calls.edit,
    "batch_edit": calls.batch_edit,
    # It asserts a batch size of 1. Neither it nor batch_edit knows the relation metrics.
    "edit_requests": calls.edit_requests,
}
#: What the wrappers reach for while they run.
_USED = (
    "editors.editor:_prepare_requests",
    "editors.editor:compute_edit_quality",
    "util.nethook:TraceDict",
)


def register() -> None:
    """Make our methods available to `BaseEditor`. Calling it again changes nothing."""
    # All looked up first, so that a host that lacks something is left as it was.
    algorithms, datasets = need("util.alg_dict:ALG_DICT"), need("util.alg_dict:DS_DICT")
    originals = {name: need(f"editors.editor:BaseEditor.{name}") for name in _WRAPPERS}
    is_batchable = need("editors.batch_editor:BatchEditor.is_batchable_method")
    for name in _USED:
        need(name)
    if datasets.get("reeditbench") is ReEditBenchDataset:
        return

    ours = {method.alg_name: calls.apply_in_host for method in METHODS}
    algorithms.update(ours)
    datasets["reeditbench"] = ReEditBenchDataset
    # batch_edit accepts only a fixed list of names.
    need("editors.batch_editor:BatchEditor").is_batchable_method = staticmethod(
        lambda alg_name: alg_name in ours or is_batchable(alg_name)
    )
    for name, wrapper in _WRAPPERS.items():
        setattr(need("editors.editor:BaseEditor"), name, _for_ours(originals[name], wrapper))


def _for_ours(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def method(editor: Any, *args: Any, **kwargs: Any) -> Any:
        # __init__ gets the settings as its argument; later calls find them on the editor.
        hparams = getattr(editor, "hparams", None) or next(iter([*args, *kwargs.values()]), None)
        if isinstance(hparams, HyperParams):
            return wrapper(original, editor, *args, **kwargs)
        return original(editor, *args, **kwargs)

    return method
