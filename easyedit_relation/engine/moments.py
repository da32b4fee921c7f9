"""Second moments of keys, and their files in EasyEdit's format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from torch import Tensor

from ..data.errors import InputError
from ..data.scratch import replacing
from .kernels import linear
from .network import Network
from .packs import Pack
from .progress import progress
from .tree import Tokens, TokenTree, within_budget

FORMAT_VERSION = 1
_UNREADABLE = (OSError, EOFError, ValueError, KeyError, BadZipFile)


@dataclass(frozen=True)
class Moment:
    #: The sum of kk' over `count` tokens.
    total: Tensor
    count: int

    def mean(self) -> Tensor:
        return self.total / self.count


def collect_moments(
    network: Network, passages: Sequence[Tokens], layers: Sequence[int]
) -> list[Moment]:
    """Every layer's moment from one pass, which stops at the highest of them."""
    count = sum(map(len, passages))
    _check_count(count, network.key_size, "the corpus")
    totals = [
        torch.zeros(network.key_size, network.key_size, device=network.device) for _ in layers
    ]
    groups = list(within_budget(network.team.share(passages), len, 2 * network.token_budget))
    for group in progress(groups, "Collecting statistics"):
        for total, keys in zip(totals, keys_of(network, group, layers), strict=True):
            total += linear(keys.T, keys.T)
    return [Moment(network.team.sum(total).cpu(), count) for total in totals]


def keys_of(network: Network, passages: Sequence[Tokens], layers: Sequence[int]) -> list[Tensor]:
    """For each layer, the key of every token."""
    tree = TokenTree()
    for owner, passage in enumerate(passages):
        tree.add(passage, owner=owner)
    pack, names = Pack(network, tree), [network.projection(layer) for layer in layers]
    return pack.inputs(pack.embeddings, range(max(layers) + 1), names)


def moment_checksum(path: Path) -> int:
    """The CRC of the matrix, which the archive lists, so that the matrix need not be read."""
    with ZipFile(path) as archive:
        return archive.getinfo("mom2.mom2.npy").CRC


def save_moment(path: Path, moment: Moment, sample_size: int, fingerprint: str) -> None:
    entries = {
        "mom2.mom2": moment.total.numpy(),
        "mom2.count": moment.count,
        "mom2.constructor": "easyeditor.util.runningstats.SecondMoment()",
        "sample_size": sample_size,
        "model_fingerprint": fingerprint,
        "format_version": FORMAT_VERSION,
    }
    with replacing(path) as scratch:
        np.savez(scratch, **entries)  # type: ignore[arg-type]


def stored_fingerprint(path: Path) -> str | None:
    """The fingerprint in one of our files, "" for EasyEdit's, and None if it does not open."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return str(stored.get("model_fingerprint", "")) if "mom2.mom2" in stored else None
    except _UNREADABLE:
        return None


def load_moment(path: Path, width: int) -> Moment:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            total, count = torch.from_numpy(stored["mom2.mom2"]).float(), int(stored["mom2.count"])
    except _UNREADABLE as error:
        raise InputError(f"{path}: damaged statistics ({error}); delete the file") from error
    if total.shape != (width, width):
        raise InputError(f"{path}: statistics of shape {tuple(total.shape)}, for keys of {width}")
    if not total.isfinite().all():
        raise InputError(f"{path}: the statistics are not finite; delete the file")
    _check_count(count, width, str(path))
    return Moment(total, count)


def _check_count(count: int, width: int, source: str) -> None:
    if count < width:
        raise InputError(
            f"{source} has {count:,} tokens, fewer than the MLP's width of {width:,}; "
            "directions that it never shows would pass for unused"
        )
