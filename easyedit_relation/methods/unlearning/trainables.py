"""Lending a model to the Trainer, and getting it back as it was, with the change on the side."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from ...engine.delta import Update, as_matrix, parameter_name
from ...engine.network import Network

#: The model to train, and the updates, which are filled in once the block has ended well.
Loan = tuple[nn.Module, dict[str, Update]]


def weights_in(model: nn.Module, prefixes: tuple[str, ...]) -> list[str]:
    """The parameters whose names start so, as the ledger calls them."""
    names = (name for name, _ in model.named_parameters() if name.startswith(prefixes))
    return [name.removesuffix(".weight") for name in names]


@contextmanager
def in_full(network: Network, names: list[str]) -> Iterator[Loan]:
    """Training is in float32, where small steps add up. The originals wait on the CPU."""
    model, updates = network.model, dict[str, Update]()
    trained = {model.get_parameter(parameter_name(name)): name for name in names}
    lent = [p for p in model.parameters() if p in trained or p.dtype != torch.float32]
    originals = {parameter: parameter.data.to("cpu", copy=True) for parameter in lent}
    try:
        for parameter in lent:
            parameter.data = parameter.data.float()
            parameter.requires_grad_(parameter in trained)
        with _tidied(model):
            yield model, updates
        for parameter, name in trained.items():
            change = parameter.data.cpu() - originals[parameter]
            updates[name] = Update(None, as_matrix(model, name, change))
    finally:
        for parameter in lent:
            parameter.requires_grad_(False).grad = None
            parameter.data = originals.pop(parameter).to(parameter.device)


@contextmanager
def with_lora(network: Network, names: list[str], rank: int, seed: int) -> Iterator[Loan]:
    """A PEFT LoRA on those of the weights that are matrices of linear layers."""
    from peft import LoraConfig, get_peft_model

    model, updates = network.model, dict[str, Update]()
    modules = dict(model.named_modules())
    linear = [name for name in names if isinstance(modules.get(name), nn.Linear | Conv1D)]
    transposed = isinstance(modules[linear[0]], Conv1D)
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=linear, fan_in_fan_out=transposed)
    torch.manual_seed(seed)
    adapted = get_peft_model(model, config)
    try:
        with _tidied(model):
            yield adapted, updates
        for name in linear:
            layer = model.get_submodule(name)
            factors = (side["default"].weight.detach() for side in (layer.lora_B, layer.lora_A))
            updates[name] = Update(*factors)
    finally:
        adapted.unload()
        vars(model).pop("peft_config", None)


@contextmanager
def _tidied(model: PreTrainedModel) -> Iterator[None]:
    """Undo what the Trainer leaves on a model: its settings, hooks and wrapped `forward`."""
    attributes, config = set(vars(model)), deepcopy(vars(model.config))
    unchecked = [m for m in model.modules() if getattr(m, "gradient_checkpointing", None) is False]
    try:
        yield
    finally:
        for module in unchecked:
            module.gradient_checkpointing = False
        added = vars(model).keys() - attributes
        if any("require_grads_hook" in name for name in added):
            model.disable_input_require_grads()
        for name in added & vars(model).keys():
            delattr(model, name)
        vars(model.config).update(config)
