"""Faster ways to compute what a model's own modules compute, for as long as we use the model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from .hooks import swapped

#: Torch gives float32 products to MKL, which leaves AVX-512 unused on AMD's processors.
#: oneDNN uses it on all, and is twice as fast there.
PREFER_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def linear(inputs: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`."""
    in_float32 = inputs.dtype == matrix.dtype == torch.float32
    trained = matrix.requires_grad or (bias is not None and bias.requires_grad)
    suitable = PREFER_ONEDNN and inputs.is_cpu and in_float32 and inputs.numel()
    if suitable and not trained and not torch.is_autocast_enabled("cpu"):
        rows = _FrozenLinear.apply(inputs.flatten(0, -2), matrix, bias)
        return rows.unflatten(0, inputs.shape[:-1])
    return nn.functional.linear(inputs, matrix, bias)


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
        ctx.matrix = matrix
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), matrix, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return linear(gradient, ctx.matrix.T), None, None


@contextmanager
def fast_kernels(model: nn.Module) -> Iterator[None]:
    with ExitStack() as stack:
        for module in list(model.modules()):
            if isinstance(getattr(module, "act", None), NewGELUActivation):
                # The same function, as one kernel instead of eight.
                stack.enter_context(swapped(module, "act", nn.GELU("tanh")))
            # Accelerate gives a `forward` of its own to a module that it has placed.
            if (
                PREFER_ONEDNN
                and type(module) in (nn.Linear, Conv1D)
                and "forward" not in vars(module)
            ):
                vars(module)["forward"] = partial(_forward, module)
                stack.callback(delattr, module, "forward")
        yield


def _forward(module: Any, inputs: Tensor) -> Tensor:
    matrix = module.weight.T if isinstance(module, Conv1D) else module.weight
    return linear(inputs, matrix, module.bias)
