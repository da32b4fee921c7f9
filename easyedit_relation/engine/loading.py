"""Loading a model where there is no EasyEdit to do it."""

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..data.errors import InputError


def resolve_device(device: int | str) -> torch.device:
    """As in EasyEdit, a bare number is a CUDA device."""
    try:
        resolved = torch.device(f"cuda:{device}" if str(device).isdigit() else device)
    except RuntimeError as error:
        raise InputError(f"device: {error}") from error
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device: there is no {resolved}; leave the setting out, or use cpu")
    return resolved


def load_model(
    name: str, device: int | str, model_parallel: bool = False, fp16: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The model in its own precision on a GPU, and in float32 on a CPU, where that is faster."""
    place = resolve_device(device)
    dtype = torch.float16 if fp16 else torch.float32 if place.type == "cpu" else "auto"
    try:
        model = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=dtype,
            device_map="auto" if model_parallel else place,
            trust_remote_code=False,
            use_safetensors=True,
        )
        return model, AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: the model does not load: {error}") from error
