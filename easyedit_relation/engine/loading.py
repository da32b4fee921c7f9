"""Loading a model where there is no EasyEdit to do it."""

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..data.errors import InputError
from .hardware import best_device
from .network import Network
from .prompter import Prompter


def resolve_device(device: int | str) -> torch.device:
    """As in EasyEdit, a bare number is a CUDA device."""
    try:
        resolved = torch.device(f"cuda:{device}" if str(device).isdigit() else device)
    except RuntimeError as error:
        raise InputError(f"device: {error}") from error
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device: there is no {resolved}; leave the setting out, or use cpu")
    return resolved


def open_model(
    name: str, device: torch.device | None = None, use_chat_template: bool | None = False
) -> tuple[Network, Prompter]:
    """A model that is only read. With None, its chat template is used if it has one."""
    model, tokenizer = load_model(name, str(device or best_device()))
    network, chats = Network(model), bool(tokenizer.chat_template)
    return network, Prompter(
        tokenizer, network.window, chats if use_chat_template is None else use_chat_template
    )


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
