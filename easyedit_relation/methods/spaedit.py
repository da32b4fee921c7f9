"""SPaEdit: AlphaEdit's solve, repeated on a set of edits that grows from easy to hard."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from ..data.errors import InputError
from ..engine.delta import Update
from ..engine.solve import LeastSquares
from .alphaedit import AlphaEditHyperParams
from .apply import apply_to_model
from .hparams import Fraction
from .locate import LayerProblem, mean_key

apply_spaedit_to_model = apply_to_model

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Stage:
    """The state after one iteration of Algorithm 1."""

    iteration: int
    coefficients: Tensor
    admitted: Tensor


@dataclass(kw_only=True)
class SPaEditHyperParams(AlphaEditHyperParams):
    name = "SPaEdit"

    alg_name: str = "SPaEdit"
    curriculum: bool = True
    max_iterations: PositiveInt = 20
    pace: Literal["relative", "absolute"] = "relative"
    ramp_iterations: PositiveInt = 3
    lambda0: PositiveFloat = 10.0
    mu: PositiveFloat = 1.1
    validation: Literal["prefixes", "holdout"] = "prefixes"
    forget_weight: NonNegativeFloat = 0.4
    efficacy_weight: NonNegativeFloat = 0.4
    generalization_weight: NonNegativeFloat = 0.2
    patience: PositiveInt = 3
    min_improvement: Fraction = 0.01

    def solve(self, problem: LayerProblem) -> Update:
        if not self.curriculum:
            return super().solve(problem)
        system = LeastSquares(problem.keys, self.directions(problem))
        everything = torch.ones(len(problem.keys), dtype=torch.bool, device=problem.keys.device)
        held_out = self._held_out(problem)
        fitted = ~held_out
        loss = self._validation_loss(problem, system, held_out if held_out.any() else everything)
        best = self._best(self.stages(system, problem.residuals, fitted), loss, fitted)
        if held_out.any():
            # The split only picks the number of iterations: a user's edits must all be applied.
            *_, best = islice(self.stages(system, problem.residuals, everything), best.iteration)
        if not best.admitted.any():
            easiest = problem.residuals.square().sum(1).min()
            raise InputError(
                f"the pace admits no edit: the smallest squared residual is {easiest:.3g}; "
                "raise lambda0, or use `pace: relative`"
            )
        return system.update(best.coefficients)

    def stages(self, system: LeastSquares, residuals: Tensor, eligible: Tensor) -> Iterator[Stage]:
        """Algorithm 1, on the eligible rows."""
        coefficients = torch.zeros_like(residuals, dtype=torch.float64)
        for iteration in range(1, self.max_iterations + 1):
            remaining = residuals - system.overlaps @ coefficients
            losses = remaining.square().sum(1)
            admitted = eligible & (losses <= self._threshold(iteration, losses[eligible]))
            coefficients = coefficients + system.fit(remaining, admitted)
            yield Stage(iteration, coefficients, admitted)

    def _threshold(self, iteration: int, losses: Tensor) -> Tensor | float:
        if self.pace == "absolute":
            return self.lambda0 * self.mu ** (iteration - 1)
        ramp = min(self.ramp_iterations, self.max_iterations)
        return losses.quantile(iteration / ramp) if iteration < ramp else torch.inf

    def _best(
        self, stages: Iterator[Stage], loss: Callable[[Tensor], float], eligible: Tensor
    ) -> Stage:
        """Early stopping. It starts once every edit is in, or else the last stage stands."""
        best, lowest = None, torch.inf
        for stage in stages:
            if best is None and not stage.admitted.equal(eligible):
                continue
            current = loss(stage.coefficients)
            if best is None or current < lowest * (1 - self.min_improvement):
                best, lowest = stage, current
            elif stage.iteration - best.iteration >= self.patience:
                break
        return best or stage

    def _held_out(self, problem: LayerProblem) -> Tensor:
        """A mask of whole cases, so that a forget pair stays with its edit pair."""
        cases = sorted({request.position for request in problem.requests})
        count = round(HELD_OUT_SHARE * len(cases)) if self.validation == "holdout" else 0
        chosen = set(random.Random(self.seed).sample(cases, count))
        mask = [request.position in chosen for request in problem.requests]
        return torch.tensor(mask, device=problem.keys.device)

    def _validation_loss(
        self, problem: LayerProblem, system: LeastSquares, rows: Tensor
    ) -> Callable[[Tensor], float]:
        """Eq. 15. Keys after fresh prefixes stand in for the paper's paraphrases."""
        forgets = rows.new_tensor([request.forgets for request in problem.requests])
        plain, fresh = problem.probe_keys[:, :1], problem.probe_keys[:, 1:]
        keys = mean_key(plain, fresh)[:, None]
        parts = [
            (weight, system.response(probes[mask]), problem.residuals[mask, None])
            for weight, probes, mask in (
                (self.forget_weight, keys, rows & forgets),
                (self.efficacy_weight, keys, rows & ~forgets),
                (self.generalization_weight, fresh, rows & ~forgets),
            )
            if mask.any()
        ]
        return lambda coefficients: sum(
            weight * float((response @ coefficients - wanted).square().sum(-1).mean())
            for weight, response, wanted in parts
        )
