"""Several methods on the same cases, seed and statistics, each from the unedited model."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields
from multiprocessing import get_context
from typing import Any

from transformers.utils.logging import disable_progress_bar

from .data.errors import InputError
from .data.files import PathLike
from .editor import RelationEditor
from .methods.hparams import HyperParams
from .methods.table import is_unlearning
from .metrics.scorer import Scorer
from .report.comparison import Comparison, Row
from .unlearner import Benchmark, Unlearner

log = logging.getLogger(__name__)

_READING = ("limit", "skip_invalid", "use_replacement", "hard")
_UNLEARNING = ("limit", "retain", *(option.name for option in fields(Benchmark)))


@dataclass(frozen=True)
class _Job:
    """What every method is to do."""

    session: type[RelationEditor | Unlearner]
    action: str
    cases: Any
    options: dict[str, Any]
    model: str
    settings: dict[str, Any]
    unedited_scores: dict[object, Any]


def compare(
    cases: Any,
    model: str,
    methods: Sequence[str],
    hparams: Mapping[str, PathLike] | None = None,
    *,
    alone: bool = False,
    **settings: Any,
) -> Comparison:
    """`hparams` gives YAMLs for some of the methods. `cases` may be a forget set.

    With `alone`, each edit is made and scored by itself. Further keywords are options of reading
    and scoring, or settings for all the methods.

    Each method runs in a process of its own, so that its memory is measured alone and its
    failure spoils no other row. A script must call this under `if __name__ == "__main__"`.
    """
    if len(kinds := set(map(is_unlearning, methods))) != 1:
        raise InputError("methods: name some that edit or some that unlearn, but not both")
    (unlearning,) = kinds
    names = _UNLEARNING if unlearning else _READING
    options = {name: settings.pop(name) for name in names if name in settings}
    common = {*HyperParams.setting_names(), *(option.name for option in fields(Scorer))}
    session = Unlearner if unlearning else RelationEditor
    unedited = session(model, **{name: value for name, value in settings.items() if name in common})
    if isinstance(unedited, RelationEditor):
        batch_size = 1 if alone else unedited.hparams.batch_size
        cases, options = unedited.read(cases, batch_size=batch_size, editing=False, **options), {}
    baseline = unedited.evaluate(cases, **options)
    action = "unlearn" if unlearning else "edit_each_alone" if alone else "edit"
    job = _Job(session, action, cases, options, model, settings, unedited.unedited_scores)
    del unedited

    rows = [Row("unedited", baseline.before, cases=baseline.cases + baseline.other_cases)]
    for method in methods:
        log.info("Running %s", method)
        try:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows.append(process.submit(_run, job, method, (hparams or {}).get(method)).result())
        except Exception as error:
            rows.append(Row(method, error=f"{type(error).__name__}: {error}"))
    protocol = "alone" if alone else "kept"
    return Comparison(model, baseline.seed, baseline.summary["counts"], rows, protocol)


def _run(job: _Job, method: str, path: PathLike | None) -> Row:
    logging.disable(logging.WARNING)
    disable_progress_bar()
    session = job.session(job.model, method, path, **job.settings)
    session.unedited_scores = job.unedited_scores
    report = getattr(session, job.action)(job.cases, **job.options)
    return Row(
        method,
        report.after,
        report.seconds["unlearn" if session.unlearns else "edit"],
        report.peak_memory_bytes,
        report.settings,
        report.statistics,
        cases=report.cases + report.other_cases,
    )
