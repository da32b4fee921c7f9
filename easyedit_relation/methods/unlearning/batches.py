"""Examples packed into rows with next to no padding, and what a model makes of them."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ...engine.tree import Tokens

Role = Literal["forget", "retain", "refusal"]

#: Longer rows waste attention on strangers, and shorter ones are harder to fill evenly.
ROW_LENGTH = 192


@dataclass(frozen=True)
class Example:
    prompt: Tokens
    answer: Tokens
    role: Role = "forget"
    #: DOGE's intervention: 1 doubles the component along the direction, and -1 removes it.
    sign: int = 0

    @property
    def reference(self) -> "Example":
        """What this is compared with. A retain answer is held to the plain model's."""
        return replace(self, sign=0) if self.role == "retain" else self

    def __len__(self) -> int:
        return len(self.prompt) + len(self.answer) - 1


def pack(examples: Sequence[Example]) -> dict[str, Any]:
    """`owners` says whose each token is; `places` lists those that predict answers, in order."""
    count = -(-sum(map(len, examples)) // max(ROW_LENGTH, *map(len, examples)))
    filled, starts = [0] * count, {}
    for index in sorted(range(len(examples)), key=lambda i: -len(examples[i])):
        row = filled.index(min(filled))
        starts[index] = (row, filled[row])
        filled[row] += len(examples[index])
    width = max(filled)
    tokens, positions, signs = torch.zeros(3, count, width, dtype=torch.long)
    owners, places = torch.full((count, width), -1), list[int]()
    for index, example in enumerate(examples):
        row, start = starts[index]
        span = (row, slice(start, start + len(example)))
        tokens[span] = torch.tensor(example.prompt + example.answer[:-1])
        positions[span], signs[span], owners[span] = torch.arange(len(example)), example.sign, index
        end = row * width + start + len(example)
        places += range(end - len(example.answer), end)
    return {
        "input_ids": tokens,
        "position_ids": positions,
        "signs": signs,
        "owners": owners,
        "places": torch.tensor(places),
        "answers": torch.tensor([token for example in examples for token in example.answer]),
        # Out of the way of the Trainer, which would look for tensors in a list.
        "examples": _Opaque(examples),
    }


@dataclass(frozen=True)
class _Opaque:
    items: Sequence[Example]


@dataclass(frozen=True)
class Reading:
    """One example's answer under the model. Each tensor has a row for each of its tokens."""

    log_probs: Tensor
    is_greedy: Tensor
    #: The outputs of the blocks that were asked for, by layer.
    states: dict[int, Tensor] = field(default_factory=dict)

    def detached(self) -> "Reading":
        states = {layer: state.detach().cpu() for layer, state in self.states.items()}
        return Reading(self.log_probs.detach().cpu(), self.is_greedy.cpu(), states)


def read(
    model: nn.Module,
    head: nn.Module,
    blocks: Mapping[int, nn.Module],
    batch: Mapping[str, Any],
    dtype: torch.dtype,
) -> list[Reading]:
    """Through the model's own `forward`, which DDP and FSDP need, with logits only for answers."""
    owners, places, states = batch["owners"], batch["places"], {}
    visible = (owners[:, :, None] == owners[:, None]).tril()[:, None]
    mask = torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, -torch.inf)

    def at_answers(hidden: Tensor) -> Tensor:
        return hidden.flatten(0, 1)[places.to(hidden.device)]

    def keep(layer: int, _: nn.Module, __: Any, output: Any) -> None:
        states[layer] = at_answers(output[0] if isinstance(output, tuple) else output).float()

    with ExitStack() as hooks:
        hooks.enter_context(head.register_forward_pre_hook(lambda _, x: at_answers(x[0])[None]))
        for layer, block in blocks.items():
            hooks.enter_context(block.register_forward_hook(partial(keep, layer)))
        inputs = {name: batch[name] for name in ("input_ids", "position_ids")}
        logits = model(**inputs, attention_mask=mask, use_cache=False).logits.squeeze(0).float()

    answers = batch["answers"].to(logits.device)
    lengths = [len(example.answer) for example in batch["examples"].items]
    log_probs = -nn.functional.cross_entropy(logits, answers, reduction="none")
    is_greedy = logits.detach().argmax(1) == answers
    split = {layer: state.split(lengths) for layer, state in states.items()}
    return [
        Reading(own, greedy, {layer: parts[index] for layer, parts in split.items()})
        for index, (own, greedy) in enumerate(
            zip(log_probs.split(lengths), is_greedy.split(lengths), strict=True)
        )
    ]


@dataclass(frozen=True)
class Part:
    """The examples of one role in a step: how they read now, and how they did at the start."""

    now: Sequence[Reading]
    at_first: Sequence[Reading]

    @property
    def cross_entropy(self) -> Tensor:
        """The mean over all the answers' tokens."""
        return -torch.cat([reading.log_probs for reading in self.now]).mean()

    @property
    def log_ratios(self) -> Tensor:
        """For each answer, log p - log p at the start."""
        now = torch.stack([reading.log_probs.sum() for reading in self.now])
        return now - torch.stack([reading.log_probs.sum() for reading in self.at_first]).to(now)

    @property
    def lengths(self) -> Tensor:
        return self.now[0].log_probs.new_tensor([len(reading.log_probs) for reading in self.now])
