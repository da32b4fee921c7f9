"""Loading a model where there is no EasyEdit to do it."""

from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import shorten

import torch
from safetensors import SafetensorError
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
    if resolved.type != "cpu" and (resolved.index or 0) >= _device_count(resolved.type):
        raise InputError(f"device: there is no {resolved}; leave the setting out, or use cpu")
    return resolved


def _device_count(kind: str) -> int:
    try:
        return torch.get_device_module(kind).device_count()
    except RuntimeError:
        return 0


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
    with _loading(name, "model"):
        model, findings = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=dtype,
            device_map="auto" if model_parallel else place,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
        )
        # transformers would fill these with random values.
        if missing := findings["missing_keys"]:
            raise ValueError(f"its files lack {min(missing)}")
    with _loading(name, "tokenizer"):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Without its files, transformers builds one that has only the special tokens.
        if tokenizer.get_vocab().keys() <= set(tokenizer.all_special_tokens):
            raise ValueError("its files are missing; save the tokenizer beside the model")
    return model, tokenizer


@contextmanager
def _loading(name: str, part: str) -> Iterator[None]:
    """The libraries raise errors of every class for a damaged folder."""
    try:
        yield
    except SafetensorError as error:
        raise InputError(f"{name}: a .safetensors file is damaged or truncated: {error}") from error
    except Exception as error:
        # Some go on to list every class of model.
        cause = shorten(str(error), 300, placeholder=" ...")
        raise InputError(f"{name}: the {part} does not load: {cause}") from error
