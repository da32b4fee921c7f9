"""Digests of weights, which tell a cast from every other change."""

import hashlib
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

Casts = tuple[torch.dtype, ...]
#: Any series of casts leaves a weight with the values that one of these does.
CASTS: tuple[Casts, ...] = (
    (),
    (torch.bfloat16,),
    (torch.float16,),
    (torch.bfloat16, torch.float16),
    (torch.float16, torch.bfloat16),
)
#: For each parameter, its digest after each of `CASTS`.
Digests = dict[str, Sequence[str]]

_SAMPLES_PER_TENSOR = 4096
#: Values summed at a time: few enough for a CPU's cache, or enough to keep a GPU busy.
_CPU_CHUNK, _GPU_CHUNK = 2**18, 2**24


def cast(tensor: Tensor, casts: Casts) -> Tensor:
    for dtype in casts:
        tensor = tensor.to(dtype)
    return tensor


def digest(tensor: Tensor, casts: Casts = ()) -> str:
    """Covers every value, whatever the dtype and device. Only sums of bits leave the device."""
    matrix = torch.atleast_2d(tensor.detach()).flatten(0, -2)
    size = _CPU_CHUNK if tensor.is_cpu else _GPU_CHUNK
    rows, columns = [], matrix.new_zeros(matrix.shape[1], dtype=torch.int64)
    for chunk in matrix.split(size // (matrix.shape[1] + 1) + 1):
        bits = cast(chunk, casts).float().view(torch.int32).long()
        rows.append(bits.sum(1))
        columns += bits.sum(0)
    return hashlib.sha256(torch.cat([*rows, columns]).cpu().numpy().tobytes()).hexdigest()[:16]


def digests_of(parameters: Mapping[str, Tensor]) -> Digests:
    return {name: [digest(value, casts) for casts in CASTS] for name, value in parameters.items()}


def differ_only_by_casts(first: Digests, second: Digests) -> bool:
    return first.keys() == second.keys() and all(set(first[n]) & set(second[n]) for n in first)


def fingerprint(model: nn.Module, casts: Casts = (torch.bfloat16,)) -> str:
    """A digest of values spread evenly over every parameter. Stored files are named by it."""
    hashed = hashlib.sha256()
    for name, parameter in model.named_parameters():
        # An odd stride does not fall on the same few columns of every row.
        sample = parameter.detach().flatten()[:: parameter.numel() // _SAMPLES_PER_TENSOR | 1]
        hashed.update(f"{name}{tuple(parameter.shape)}".encode())
        hashed.update(cast(sample, casts).float().cpu().numpy().tobytes())
    return hashed.hexdigest()[:16]
