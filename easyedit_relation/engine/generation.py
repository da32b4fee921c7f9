"""Batched decoding on a token tree. It ignores `generation_config`, so greedy means greedy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .network import Network
from .packs import Memory, Pack
from .progress import progress
from .tree import Tokens, TokenTree, within_budget


@dataclass
class Continuation:
    tokens: list[int] = field(default_factory=list)
    #: How far the likeliest first token is ahead of the next, in logits.
    lead: float = 0.0


@dataclass(frozen=True)
class Sampling:
    seed: int
    top_k: int | None = None
    temperature: float = 1.0


def generate(
    network: Network,
    prompts: Sequence[Tokens],
    max_new_tokens: Sequence[int],
    finished: Callable[[int, list[int]], bool] = lambda index, tokens: False,
    sampling: Sampling | None = None,
    label: str | None = None,
) -> list[Continuation]:
    """Continue each prompt until `finished(index, tokens)`, its own limit or the window's end."""
    limits = [
        min(limit, network.window + 1 - len(prompt))
        for prompt, limit in zip(prompts, max_new_tokens, strict=True)
    ]
    # Drawn ahead, so that a sample does not depend on how the prompts are batched.
    generator = torch.Generator().manual_seed(sampling.seed if sampling else 0)
    draws = torch.rand(len(prompts), max(limits, default=0), generator=generator)

    def size(index: int) -> int:
        return len(prompts[index]) + limits[index]

    def decode(group: list[int]) -> list[Continuation]:
        results = {index: Continuation() for index in group}
        tree, memory = TokenTree(), Memory(sum(map(size, group)))
        tips = {index: tree.add(prompts[index])[-1] for index in group}
        done = step = 0
        while tips:
            # New tokens have no ancestors in common worth a shared row.
            pack = Pack(network, tree, range(done, len(tree)), memory, True, 1 if step else None)
            rows = torch.tensor(list(tips.values()), device=network.device) - done
            logits = network.logits(pack.run(pack.embeddings, range(network.depth), rows))
            if step == 0:
                for index, (best, second) in zip(tips, logits.topk(2).values.tolist(), strict=True):
                    results[index].lead = best - second
            chosen = choose(logits, sampling, draws[list(tips), step].to(network.device))
            done, step = len(tree), step + 1
            for index, token in zip(list(tips), chosen.tolist(), strict=True):
                results[index].tokens.append(token)
                if step >= limits[index] or finished(index, results[index].tokens):
                    del tips[index]
                else:
                    (tips[index],) = tree.add([token], tips[index], owner="generated")
        return list(results.values())

    def decode_all(indices: Sequence[int]) -> list[Continuation]:
        groups = list(within_budget(indices, size, 8 * network.token_budget))
        return [result for group in progress(groups, label) for result in decode(group)]

    order = sorted(range(len(prompts)), key=prompts.__getitem__)
    found = dict(zip(order, network.team.map(decode_all, order), strict=True))
    return [found[index] for index in range(len(prompts))]


def choose(logits: Tensor, sampling: Sampling | None, draws: Tensor) -> Tensor:
    """A token for each row: the likeliest, or the one that a uniform draw picks."""
    if sampling is None:
        return logits.argmax(1)
    tokens = None
    if sampling.top_k:
        logits, tokens = logits.topk(min(sampling.top_k, logits.shape[1]))
    # Inverting the distribution function is several times faster than `multinomial`.
    tempered = logits if sampling.temperature == 1 else logits / sampling.temperature
    cumulative = tempered.softmax(1).cumsum_(1)
    picks = torch.searchsorted(cumulative, draws[:, None] * cumulative[:, -1:])
    picks = picks.clamp_max(logits.shape[1] - 1)
    return (picks if tokens is None else tokens.gather(1, picks))[:, 0]
