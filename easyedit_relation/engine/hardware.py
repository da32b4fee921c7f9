"""Choices that follow from the device: number formats and the size of a pass."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

import psutil
import torch
from torch import nn

from .hooks import swapped

Precision = Literal["auto", "float32", "bfloat16"]

#: Larger passes are no faster on a CPU, and only cost memory.
CPU_TOKEN_BUDGET = 1024
MIN_TOKEN_BUDGET, MAX_TOKEN_BUDGET = 64, 32_768


def best_device() -> str:
    """Under `accelerate launch`, each process has a GPU of its own."""
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def token_budget(device: torch.device, bytes_per_token: int) -> int:
    """How many tokens one pass with gradients may hold."""
    if device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(device)
        free += torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        most = MAX_TOKEN_BUDGET
    else:
        free, most = psutil.virtual_memory().available, CPU_TOKEN_BUDGET
    fitting = min(max(free // 2 // bytes_per_token, MIN_TOKEN_BUDGET), most)
    # A power of two, so that small changes in free memory leave the batch plan alone.
    return 1 << (fitting.bit_length() - 1)


@contextmanager
def fast_products(modules: Iterable[nn.Module], precision: Precision) -> Iterator[None]:
    """Run the matrix products of float32 modules in bfloat16, where that is wanted.

    Autocast alone would cast frozen weights again at every call.
    """
    matrices = [p for module in modules for p in module.parameters() if p.ndim == 2]
    device = matrices[0].device
    wanted = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    with ExitStack() as stack:
        if wanted and matrices[0].dtype == torch.float32:
            for matrix in matrices:
                stack.enter_context(swapped(matrix, "data", matrix.data.bfloat16()))
            # Its cache would hold on to the first value of a tensor that is being trained.
            stack.enter_context(torch.autocast(device.type, torch.bfloat16, cache_enabled=False))
        yield
