"""The least-squares updates, solved in the space of the edits and kept in factors.

With keys K and residuals R as rows, every update here is R'(QK' + I)^-1 Q. The methods differ
only in Q, the directions that they allow the keys to be written along.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.errors import InputError
from .delta import Update
from .history import KeyHistory


@dataclass(frozen=True)
class Spectrum:
    """The eigendecomposition of the mean of kk' over ordinary text, largest value first."""

    values: Tensor
    #: An eigenvector in each row.
    vectors: Tensor

    @classmethod
    def of(cls, moment: Tensor) -> "Spectrum":
        values, vectors = torch.linalg.eigh(moment)
        return cls(values.flip(0), vectors.T.flip(0).contiguous())

    def to(self, device: torch.device | str) -> "Spectrum":
        return Spectrum(self.values.to(device), self.vectors.to(device))

    def null_space(self, threshold: float) -> "NullSpace":
        used = int((self.values >= threshold).sum())
        if used in (0, len(self.values)):
            raise InputError(
                f"nullspace_threshold: {threshold:g} leaves {'every' if used == 0 else 'no'} "
                f"direction free; the eigenvalues run from {self.values[-1]:.2g} "
                f"to {self.values[0]:.2g}"
            )
        return NullSpace(self.vectors[:used])

    def divide(self, keys: Tensor, scale: float) -> Tensor:
        """The keys times the inverse of the scaled moment."""
        vectors, values = self.vectors.to(keys.device), self.values.to(keys.device)
        floor = values[0] * torch.finfo(values.dtype).eps
        return keys @ vectors.T / (scale * values.clamp_min(floor)) @ vectors


@dataclass(frozen=True)
class NullSpace:
    """The directions that ordinary text hardly uses, given by a basis of those that it does."""

    preserved: Tensor

    def project(self, rows: Tensor) -> Tensor:
        preserved = self.preserved.to(rows)
        return rows - rows @ preserved.T @ preserved


def null_space_directions(
    keys: Tensor, space: NullSpace, history: KeyHistory, alpha: float, beta: float
) -> Tensor:
    """AlphaEdit's Q = KP (beta P Kp'Kp P + alpha I)^-1, for earlier keys Kp."""
    free = space.project(keys.double())
    if not history or beta == 0:
        return free / alpha
    if history.gram is not None:
        gram = space.project(space.project(history.gram.to(free)).T)
        return _solve_ridge(beta * gram, alpha, free.T).T
    # Projecting the earlier keys themselves would be most of the work, and is not needed.
    earlier = history.matrix().to(free)
    used = earlier @ space.preserved.to(free).T
    overlap = _solve_ridge(earlier @ earlier.T - used @ used.T, alpha / beta, earlier @ free.T)
    return (free - space.project(overlap.T @ earlier)) / alpha


def sparing(directions: Callable[[Tensor], Tensor], keys: Tensor, spared: Tensor) -> Tensor:
    """The keys' directions Q = KA^-1, once A also pays for moving the values at `spared`."""
    own, theirs = directions(torch.cat([keys, spared])).double().split([len(keys), len(spared)])
    spared = spared.double()
    return own - _solve_ridge(theirs @ spared.T, 1, spared @ own.T).T @ theirs


class LeastSquares:
    """Fits updates along fixed directions, so that any number of fits add up to one low rank."""

    def __init__(self, keys: Tensor, directions: Tensor) -> None:
        self.directions = directions.double()
        self.overlaps = self.response(keys)

    def response(self, keys: Tensor) -> Tensor:
        """The matrix that turns coefficients into the change of the value at each key."""
        return keys.double() @ self.directions.T

    def fit(self, residuals: Tensor, chosen: Tensor | None = None) -> Tensor:
        """The coefficients that best remove the residuals of the chosen keys."""
        rows = slice(None) if chosen is None else chosen
        coefficients = torch.zeros_like(residuals, dtype=torch.float64)
        coefficients[rows] = _solve_ridge(self.overlaps[rows][:, rows], 1, residuals[rows].double())
        return coefficients

    def update(self, coefficients: Tensor) -> Update:
        return Update(coefficients.T.float(), self.directions.float())


def _solve_ridge(gram: Tensor, ridge: float, right: Tensor) -> Tensor:
    system = gram.clone()
    system.diagonal().add_(ridge)
    return torch.linalg.solve(system, right)
