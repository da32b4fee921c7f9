"""Reading safetensors files into memory of our own."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Copies, because a mapped tensor would follow its file, and round as it is aligned."""
    return {name: tensor.clone() for name, tensor in load_file(path).items()}
