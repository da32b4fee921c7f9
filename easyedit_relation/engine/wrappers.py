"""Refusing what is not a bare transformers model, with what to do about it."""

from torch import nn
from transformers import PreTrainedModel

from ..data.errors import InputError


def check_bare(model: object) -> None:
    """A wrapper keeps its changes outside the weights that we read, edit and save."""
    parts = list(model.modules()) if isinstance(model, nn.Module) else []
    if any(hasattr(part, "base_layer") for part in parts):
        raise InputError("the model carries a PEFT adapter; pass model.merge_and_unload()")
    for part in parts:
        if "easyeditor" in type(part).__module__.split("."):
            raise InputError(
                f"the model has been wrapped by EasyEdit ({type(part).__name__}), whose edits "
                "are not in its weights; load the model again, and pass that"
            )
    if not isinstance(model, PreTrainedModel):
        raise InputError(
            f"model: got a {type(model).__name__}; pass a transformers model, as "
            "AutoModelForCausalLM.from_pretrained returns it"
        )
    if model.get_output_embeddings() is None:
        raise InputError(
            f"model: a {type(model).__name__} has no language-model head; "
            "load it with AutoModelForCausalLM"
        )
