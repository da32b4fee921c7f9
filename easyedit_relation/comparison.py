"""Several methods on the same cases, seed and statistics, each from the unedited model."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from transformers.utils.logging import disable_progress_bar

from .data.datasets import Cases, CaseSet
from .data.files import PROSE, PathLike
from .editor import RelationEditor, Scores
from .methods.hparams import HyperParams
from .methods.table import parse_method
from .report.comparison import Comparison, Row

log = logging.getLogger(__name__)


def compare(
    cases: Cases,
    model: str,
    methods: Sequence[str],
    hparams: Mapping[str, PathLike] | None = None,
    *,
    limit: int | None = None,
    skip_invalid: bool = False,
    use_replacement: bool = False,
    perplexity_text: PathLike = PROSE,
    **settings: Any,
) -> Comparison:
    """`hparams` gives YAMLs for some of the methods; further keywords are settings for all.

    Each method runs in a process of its own, so that its memory is measured alone and its
    failure spoils no other row. A script must call this under `if __name__ == "__main__"`.
    """
    for method in methods:
        parse_method(method)
    shared = {name: settings[name] for name in HyperParams.setting_names() if name in settings}
    unedited = RelationEditor(model, perplexity_text=perplexity_text, **shared)
    settings = {**settings, "perplexity_text": perplexity_text}
    found = unedited.read(
        cases, limit=limit, skip_invalid=skip_invalid, use_replacement=use_replacement
    )
    baseline, scores = unedited.evaluate(found), unedited.unedited_scores
    del unedited

    rows = [Row("unedited", baseline.before)]
    for method in methods:
        log.info("Running %s", method)
        path = (hparams or {}).get(method)
        try:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                run = process.submit(_run, found, model, method, path, settings, scores)
                rows.append(run.result())
        except Exception as error:
            rows.append(Row(method, error=f"{type(error).__name__}: {error}"))
    return Comparison(model, baseline.seed, baseline.summary["counts"], rows)


def _run(
    cases: CaseSet,
    model: str,
    method: str,
    path: PathLike | None,
    settings: dict[str, Any],
    unedited_scores: dict[object, Scores],
) -> Row:
    logging.disable(logging.WARNING)
    disable_progress_bar()
    editor = RelationEditor(model, method, path, **settings)
    editor.unedited_scores = unedited_scores
    report = editor.edit(cases)
    return Row(
        method,
        report.after,
        report.seconds["edit"],
        report.peak_memory_bytes,
        report.settings,
        report.statistics,
    )
