"""The relation paper's analyses. Each edits from the unedited model, and leaves it unedited."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from .data.cases import RelationCase
from .data.datasets import Cases, CaseSet
from .data.errors import InputError, unknown_name
from .data.text import find_subject
from .editor import RelationEditor
from .engine.embeddings import DEFAULT_ENCODER, embed
from .engine.hooks import swapped
from .engine.ledger import Ledger
from .engine.readers import LayerReader
from .engine.solve import LeastSquares
from .methods.fe import FEHyperParams, FETransformer
from .methods.locate import Plan, reusing
from .methods.spaedit import SPaEditHyperParams
from .methods.table import method_name
from .report.plots import Plot
from .report.report import Report

TRIALS = 20
GAMMAS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
HEATMAP_CASES = 30
THIRDS = ("low", "medium", "high")


def analyse(
    editor: RelationEditor,
    cases: Cases,
    parts: Sequence[str],
    trials: int | None = None,
    sample_size: int | None = None,
    **options: Any,
) -> Report:
    """The report of one edit of all the cases, with the plots of each of `parts`."""
    for part in set(parts) - PARTS.keys():
        raise unknown_name("analysis", part, PARTS)
    for name, value in (("trials", trials), ("sample_size", sample_size)):
        if value is not None and "stability" not in parts:
            raise InputError(f"{name}: only the analysis `stability` takes it")
    ledger = Ledger.of(editor.model)
    if ledger.batches:
        raise InputError("the model holds edits; undo them first")
    study = Study(editor, editor.read(cases, **options), trials or TRIALS, sample_size)
    for part in parts:
        study.check(part)
    with reusing(ledger):
        report = study.whole
        report.plots = [plot for part in parts for plot in PARTS[part](study)]
    return report


@dataclass
class Study:
    editor: RelationEditor
    cases: CaseSet
    trials: int
    sample_size: int | None

    def check(self, part: str) -> None:
        hparams = self.editor.hparams
        if part in ("forget-target", "gamma") and not isinstance(hparams, FEHyperParams):
            raise InputError(f"{part}: needs a method with FE, such as spaedit+fe")
        if part == "curriculum" and not isinstance(self._base, SPaEditHyperParams):
            raise InputError(f"{part}: needs spaedit or spaedit+fe")
        if part in ("forget-target", "gamma", "keys", "similarity") and not self._are_relations:
            raise InputError(f"{part}: needs relation cases")

    @cached_property
    def whole(self) -> Report:
        return self._run(self.cases)

    def forget_target(self) -> list[Plot]:
        targets = ["none", "idk", "random", "interpolated"]
        return [self._sweep("The forget target", "bar", "forget_target", targets)]

    def gamma(self) -> list[Plot]:
        return [self._sweep("Sensitivity to gamma", "line", "gamma", GAMMAS)]

    def keys(self) -> list[Plot]:
        requests = self.cases.requests()
        with self.editor.workspace() as work:
            layer = self._base.layers_of(work.network)[0]
            fact_token: Any = getattr(self._base, "fact_token", "subject_last")
            sequences = [
                work.prompter.encode(prompt, request.subject).up_to(fact_token)
                for request in requests
                for prompt in request.prompts
            ]
            keys = LayerReader(work.network, sequences).inputs(
                layer, work.network.projection(layer)
            )
        new, old = normalize(keys).view(len(requests), 2, -1).unbind(1)
        rows = (old[:HEATMAP_CASES] @ new[:HEATMAP_CASES].T).tolist()
        matrix = {str(request.position): row for request, row in zip(requests, rows, strict=False)}
        own = {"cases": (old * new).sum(1).tolist()}
        return [
            Plot(
                f"Cosines of keys in layer {layer}",
                "heatmap",
                "new prompt",
                "old prompt",
                [],
                matrix,
            ),
            Plot("A case's old key against its new one", "histogram", "cosine", "cases", [], own),
        ]

    def difficulty(self) -> list[Plot]:
        residuals = self.editor.difficulties(self.cases)
        return [
            Plot("Difficulty", "histogram", "squared residual", "cases", [], {"cases": residuals}),
            self._by_thirds("Success against difficulty", "squared residual", residuals),
        ]

    def similarity(self) -> list[Plot]:
        wordings = [
            _about_x(prompt, request.subject)
            for request in self.cases.requests()
            for prompt in request.prompts
        ]
        vectors = normalize(embed(wordings, DEFAULT_ENCODER, self.editor.model.device))
        cosines = (vectors[::2] * vectors[1::2]).sum(1).tolist()
        return [self._by_thirds("Success against the relations' similarity", "similarity", cosines)]

    def stability(self) -> list[Plot]:
        size = min(self.sample_size or -(-len(self.cases) // 2), len(self.cases))
        draw, positions = random.Random(self.editor.hparams.seed), list(self.cases.cases)
        reports = [
            self._run(self.cases.only(draw.sample(positions, size))) for _ in range(self.trials)
        ]
        series = {name: [report.after[name] for report in reports] for name in self._metrics}
        return [Plot(f"{self.trials} samples of {size} cases", "box", "", "rate", [], series)]

    def curriculum(self) -> list[Plot]:
        hparams, requests = self.editor.hparams, self.cases.requests()[: self._base.batch_size]
        if isinstance(hparams, FEHyperParams):
            transformer = FETransformer(
                hparams.gamma, hparams.forget_target, hparams.idk_text, hparams.seed
            )
            requests = transformer.transform(requests)
        with self.editor.workspace() as work:
            plan = Plan(work, requests, self._base)
            layer, problem = next(plan.problems(plan.targets()))
        system = LeastSquares(problem.keys, self._base.directions(problem))
        everything = problem.keys.new_ones(len(requests), dtype=torch.bool)
        admitted, left, times, start = [], [], [], time.perf_counter()
        for stage in self._base.stages(system, problem.residuals, everything):
            admitted.append(stage.admitted.float().mean().item())
            times.append(1000 * (time.perf_counter() - start))
            remaining = problem.residuals - system.overlaps @ stage.coefficients
            left.append((remaining.square().sum() / problem.residuals.square().sum()).item())
            start = time.perf_counter()
        steps, shares = list(range(1, len(left) + 1)), {"admitted": admitted, "residual left": left}
        return [
            Plot(f"The curriculum in layer {layer}", "line", "iteration", "share", steps, shares),
            Plot("Time per iteration", "line", "iteration", "milliseconds", steps, {"ms": times}),
        ]

    @property
    def _base(self) -> Any:
        return getattr(self.editor.hparams, "editor", self.editor.hparams)

    @property
    def _are_relations(self) -> bool:
        return isinstance(self.cases[0], RelationCase)

    @property
    def _metrics(self) -> list[str]:
        return ["success", "efficacy", "retention"] if self._are_relations else ["efficacy"]

    def _run(self, cases: CaseSet) -> Report:
        try:
            # A plot covers every case, also where that damages the model.
            with swapped(self.editor.hparams, "undo_damage", False):
                return self.editor.edit(cases)
        finally:
            self.editor.undo()

    def _sweep(self, title: str, kind: Any, setting: str, values: Sequence[Any]) -> Plot:
        hparams, scores = self.editor.hparams, []
        for value in values:
            is_own = value == getattr(hparams, setting)
            with swapped(hparams, setting, value):
                scores.append((self.whole if is_own else self._run(self.cases)).after)
        series = {name: [each[name] for each in scores] for name in self._metrics}
        return Plot(f"{title}, {method_name(hparams)}", kind, setting, "rate", list(values), series)

    def _by_thirds(self, title: str, quantity: str, values: Sequence[float]) -> Plot:
        scores = [case["after"]["scores"] for case in self.whole.cases if "after" in case]
        groups = [group for group in np.array_split(np.argsort(values), len(THIRDS)) if len(group)]
        names = [
            f"{n} ({fmean(values[i] for i in g):.3g})" for n, g in zip(THIRDS, groups, strict=False)
        ]
        series = {
            m: [fmean(scores[i][m][0] for i in group) for group in groups] for m in self._metrics
        }
        return Plot(title, "bar", f"{quantity}, by thirds", "rate", names, series)


def _about_x(prompt: str, subject: str) -> str:
    """The prompt's wording alone, with "X" for its subject."""
    start, end = find_subject(prompt, subject)
    return f"{prompt[:start]}X{prompt[end:]}"


PARTS: dict[str, Callable[[Study], list[Plot]]] = {
    "forget-target": Study.forget_target,
    "gamma": Study.gamma,
    "keys": Study.keys,
    "difficulty": Study.difficulty,
    "similarity": Study.similarity,
    "stability": Study.stability,
    "curriculum": Study.curriculum,
}
