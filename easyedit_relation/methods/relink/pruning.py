"""Optimal Brain Surgeon: the neurons that remain take over what the pruned ones did."""

from collections.abc import Sequence

import torch
from torch import Tensor

#: The ridge on each neuron, as a share of its mean square.
DAMPING = 0.003
ROUNDS = 8


def prune(
    matrix: Tensor, moment: Tensor, count: int, spared: Sequence[int]
) -> tuple[list[int], Tensor]:
    """The columns that are cheapest to lose, and each one's shares: how the others make up for it.

    `moment` is that of the matrix's inputs. The `spared` columns are neither pruned nor changed.
    """
    usable = torch.ones(len(moment), dtype=torch.bool, device=moment.device)
    usable[list(spared)] = False
    damped, sizes = moment * (usable & usable[:, None]), moment.diagonal()
    damped.diagonal().add_(DAMPING * (sizes + sizes.median()) + sizes * ~usable)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(damped))

    # In rounds, since two neurons that stand in for each other both look cheap to lose.
    rounds = min(count, ROUNDS)
    chosen = usable.new_zeros(0, dtype=torch.long)
    shares = rows = inverse[chosen]
    for size in (len(range(n, count, rounds)) for n in range(rounds)):
        refitted = matrix - matrix[:, chosen] @ shares
        harm = refitted.square().sum(0) / (inverse.diagonal() - (rows * shares).sum(0))
        usable[chosen] = False
        cheapest = harm.where(usable, torch.inf).topk(size, largest=False).indices
        chosen = torch.cat([chosen, cheapest])
        rows = inverse[chosen]
        shares = torch.linalg.solve_ex(rows[:, chosen].double(), rows.double()).result.float()
    return chosen.tolist(), shares
