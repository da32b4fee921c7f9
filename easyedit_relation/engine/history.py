"""The keys of earlier edits, which later edits must leave alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .tree import Tokens


@dataclass(frozen=True)
class KeyHistory:
    """One layer's keys, each under the tokens that produced it."""

    keys: Mapping[Tokens, Tensor] = field(default_factory=dict)
    #: The sum of kk', kept up once there are more keys than dimensions.
    gram: Tensor | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def matrix(self) -> Tensor:
        return torch.stack(list(self.keys.values()))

    def without(self, labels: Collection[Tokens]) -> "KeyHistory":
        """Release keys that are being edited again, so that the later edit wins."""
        dropped = KeyHistory({label: self.keys[label] for label in labels if label in self.keys})
        if not dropped:
            return self
        kept = {label: key for label, key in self.keys.items() if label not in dropped.keys}
        return KeyHistory(kept, None if self.gram is None else self.gram - _gram(dropped))

    def extended(self, keys: Mapping[Tokens, Tensor]) -> "KeyHistory":
        earlier = self.without(keys)
        merged = KeyHistory({**earlier.keys, **keys})
        if earlier.gram is not None:
            return KeyHistory(merged.keys, earlier.gram + _gram(KeyHistory(keys)))
        outgrown = len(merged) > len(next(iter(keys.values())))
        return KeyHistory(merged.keys, _gram(merged)) if outgrown else merged


def _gram(history: KeyHistory) -> Tensor:
    keys = history.matrix().double()
    return keys.T @ keys
