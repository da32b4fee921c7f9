"""What the MLPs read in ordinary text, on which Relink's neurons must stay silent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ...engine.network import Network
from ...engine.packs import Pack
from ...engine.statistics import Statistics, cached_tensors
from ...engine.tree import Tokens, plant

#: So many passages are read one by one. Some are also joined into long texts, for late positions.
PASSAGES, LONG_TEXTS, LONG_TOKENS = 192, 3, 1024


@dataclass(frozen=True)
class Calibration:
    #: What one layer's MLP reads, a row for each token.
    inputs: Tensor
    #: The root mean square of a typical hidden state there.
    scale: Tensor


def input_modules(network: Network, layer: int) -> list[str]:
    """The MLP's first matrices: one, or a gate and then the matrix that it multiplies."""
    mlp, _, projection = network.projection(layer).rpartition(".")
    children = network.mlp(layer).named_children()
    linear = (name for name, child in children if isinstance(child, nn.Linear | Conv1D))
    return [f"{mlp}.{name}" for name in linear if name != projection]


def calibrate(statistics: Statistics, layers: Sequence[int]) -> dict[int, Calibration]:
    """Each layer's calibration in the unedited model. It is measured once, and cached."""
    network, ledger, text = statistics.network, statistics.ledger, statistics.sampled_text()

    @cache
    def measure_all() -> dict[int, dict[str, Tensor]]:
        with ledger.unedited():
            return _measure(network, text.passages(), layers)

    def load(layer: int) -> Calibration:
        stored = cached_tensors(
            statistics.own_folder / f"relink-calibration-{text.size}-{layer}.safetensors",
            f"{network.projection(layer)} {PASSAGES} {LONG_TEXTS} {LONG_TOKENS}",
            lambda: measure_all()[layer],
            fingerprint=ledger.fingerprint,
        )
        return Calibration(**{name: t.to(network.device).float() for name, t in stored.items()})

    return {layer: load(layer) for layer in layers}


def _measure(
    network: Network, passages: list[Tokens], layers: Sequence[int]
) -> dict[int, dict[str, Tensor]]:
    length, texts = min(LONG_TOKENS, network.window), passages[:PASSAGES]
    running = tuple(chain(*passages[::-1]))[: LONG_TEXTS * length]
    texts += [running[start : start + length] for start in range(0, len(running), length)]
    modules = [input_modules(network, layer)[0] for layer in layers]
    modules += [network.anatomy.layer_module_tmp.format(layer) for layer in layers]
    packs = (Pack(network, tree) for tree, _ in plant(texts, network.token_budget))
    parts = [pack.inputs(pack.embeddings, range(max(layers) + 1), modules) for pack in packs]
    joined = [torch.cat(own) for own in zip(*parts, strict=True)]
    return {
        layer: {"inputs": inputs.bfloat16(), "scale": hidden.square().mean(1).sqrt().median()}
        for layer, inputs, hidden in zip(layers, joined, joined[len(layers) :], strict=False)
    }
