"""Sharing work among the processes of `accelerate launch`. All of them get every result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Team:
    """This process's place among those that run the same program on the same input."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "Team":
        from accelerate import PartialState

        state = PartialState(cpu=device.type == "cpu")
        return cls(state.process_index, state.num_processes)

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's run of the items. Neighbours stay together: they often start alike."""
        return items[
            len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size
        ]

    def map(
        self, work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
    ) -> list[Result]:
        """`work(items)`, where `work` gives a result for each item."""
        own = self.share(items)
        return self.gather(work(own) if own else [])

    def gather(self, results: list[Result]) -> list[Result]:
        """Every process's list, joined in order."""
        if self.size == 1:
            return results
        from accelerate.utils import gather_object

        return gather_object(results)

    def sum(self, tensor: Tensor) -> Tensor:
        """Add up every process's tensor, in place."""
        if self.size > 1:
            torch.distributed.all_reduce(tensor)
        return tensor
