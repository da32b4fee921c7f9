"""Several methods on the same cases, seed and statistics, each from the unedited model."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from transformers.utils.logging import disable_progress_bar

from .data.datasets import CaseSet
from .data.errors import InputError, unknown_name
from .data.files import PathLike
from .editor import RelationEditor
from .engine.ledger import Ledger
from .methods.hparams import HyperParams
from .methods.table import HOST_PREFIX, hparams_for, is_unlearning, parse_method
from .metrics.scorer import Scorer
from .report.comparison import Comparison, Row
from .report.finished_rows import FinishedRows
from .unlearner import Benchmark, Unlearner
from .worker import call_in_worker

log = logging.getLogger(__name__)

_READING = ("limit", "skip_invalid", "use_replacement", "hard")
_UNLEARNING = ("limit", "skip_invalid", "retain", *(option.name for option in fields(Benchmark)))
#: These bear on the unedited model's scores, so the methods of one table must agree on them.
_SHARED = ("seed", "use_chat_template", "fp16")


@dataclass(frozen=True)
class _Job:
    """What every method is to do."""

    session: type[RelationEditor | Unlearner]
    action: str
    cases: Any
    options: dict[str, Any]
    model: str
    scoring: dict[str, Any]
    unedited_scores: dict[object, Any]


def compare(
    cases: Any,
    model: str,
    methods: Sequence[str],
    hparams: Mapping[str, PathLike] | None = None,
    *,
    alone: bool = False,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Comparison:
    """`hparams` gives YAMLs for some of the methods. `cases` may be a forget set.

    With `alone`, each edit is made and scored by itself. Further keywords are options of reading
    and scoring, or settings, each of which goes to all the methods that have it.

    Each method runs in a process of its own, so that its memory is measured alone and its
    failure spoils no other row. Finished rows are saved in the file `checkpoint`. A run that
    finds its own rows there does not make them again.
    """
    model, unlearning = str(model), _all_unlearn(methods)
    if unlearning and alone:
        raise InputError("alone: a forget set is unlearned as a whole")
    session = Unlearner if unlearning else RelationEditor
    options = _take(settings, _UNLEARNING if unlearning else _READING)
    scoring = _take(settings, [option.name for option in fields(Scorer)])
    chosen, errors = _settings_of(methods, model, hparams or {}, settings)
    # Read twice, and sent to each worker.
    cases = list(cases) if isinstance(cases, Iterator) else cases
    unedited = session(model, None, _unedited_settings(session, model, chosen, settings), **scoring)

    run = {"model": Ledger.of(unedited.model).base, "alone": alone, **options, **scoring}
    finished = FinishedRows(
        Path(checkpoint) if checkpoint else None,
        {
            "cases": list(cases) if isinstance(cases, CaseSet) else cases,
            **run,
            **_take(unedited.hparams.to_dict(), _SHARED),
        },
        {method: own.to_dict() for method, own in chosen.items()},
    )
    if isinstance(unedited, RelationEditor):
        cases, options = _read(unedited, cases, list(chosen.values()), alone, options), {}
    baseline = unedited.evaluate(cases, **options)
    action = "unlearn" if unlearning else "edit_each_alone" if alone else "edit"
    job = _Job(session, action, cases, options, model, scoring, unedited.unedited_scores)
    del unedited

    rows = [Row("unedited", baseline.before, cases=baseline.cases + baseline.other_cases)]
    for method in methods:
        row = errors.get(method) or finished.get(method)
        if row is None:
            log.info("Running %s", method)
            row = _row_from_worker(job, method, chosen[method])
            finished.add(row)
        rows.append(row)
    protocol = "alone" if alone else "kept"
    counts = baseline.summary["counts"]
    return Comparison(model, baseline.seed, counts, rows, protocol, baseline.group_members)


def _all_unlearn(methods: Sequence[str]) -> bool:
    if len(kinds := set(map(is_unlearning, methods))) != 1:
        raise InputError("methods: name some that edit or some that unlearn, but not both")
    return kinds.pop()


def _take(keywords: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: keywords.pop(name) for name in names if name in keywords}


def _settings_of(
    methods: Sequence[str], model: str, paths: Mapping[str, PathLike], settings: dict[str, Any]
) -> tuple[dict[str, HyperParams], dict[str, Row]]:
    """Each method's settings, and a row for each of EasyEdit's editors that cannot be set up."""
    for name in paths.keys() - set(methods):
        raise InputError(f"hparams: {name!r} is not one of the methods")
    chosen, errors = dict[str, HyperParams](), dict[str, Row]()
    for method in methods:
        if methods.count(method) > 1:
            raise InputError(f"methods: {method} is named twice")
        try:
            chosen[method] = hparams_for(method, model, paths.get(method))
        except InputError as error:
            if not parse_method(method)[0].startswith(HOST_PREFIX):
                raise
            errors[method] = _failed(method, error)
    for own in chosen.values():
        # A row covers every case, also where that damages the model.
        own.undo_damage = False
    for name, value in settings.items() if chosen else ():
        _set_where_used(list(chosen.values()), name, value)
    return chosen, errors


def _set_where_used(methods: Sequence[HyperParams], name: str, value: Any) -> None:
    # EasyEdit's editors keep the settings that we do not share in `extra`.
    extras = [own.extra for own in methods if hasattr(own, "extra") and name in own.extra]
    owners = [own for own in methods if name in own.settable()]
    if not (owners or extras):
        raise unknown_name("setting", name, {known for own in methods for known in own.settable()})
    for extra in extras:
        extra[name] = value
    users = [own for own in owners if name in own.to_dict()]
    # If no method has a use for it, its owners say so.
    for own in users if users or extras else owners:
        own.update(**{name: value})


def _unedited_settings(
    session: type[RelationEditor | Unlearner],
    model: str,
    chosen: Mapping[str, HyperParams],
    settings: dict[str, Any],
) -> HyperParams:
    unedited = hparams_for(session.default_method, model)
    common = unedited.to_dict().keys() & {*HyperParams.setting_names()} - {"layers"}
    unedited.update(**{name: value for name, value in settings.items() if name in common})
    for name in _SHARED:
        values = {method: getattr(own, name) for method, own in chosen.items()}
        if name == "use_chat_template" and len({*values.values()}) > 1:
            # Cases are scored alike whether or not their edits were also made for chat.
            values = {m: v if v or session.unlearns else False for m, v in values.items()}
        if len(set(values.values())) > 1:
            each = ", ".join(f"{value} for {method}" for method, value in values.items())
            raise InputError(f"{name} is {each}; set it for all the methods")
        for value in set(values.values()):
            setattr(unedited, name, value)
    return unedited


def _read(
    unedited: RelationEditor,
    cases: Any,
    methods: Sequence[HyperParams],
    alone: bool,
    options: dict[str, Any],
) -> CaseSet:
    batch_size = 1 if alone else unedited.hparams.batch_size
    # All the methods get the same hard cases, which the settings of the first one rank.
    reader = (
        RelationEditor(unedited.model, None, methods[0], tokenizer=unedited.tokenizer)
        if options.get("hard") and methods
        else unedited
    )
    reader.scorer = unedited.scorer
    return reader.read(cases, batch_size=batch_size, editing=False, **options)


def _row_from_worker(job: _Job, method: str, hparams: HyperParams) -> Row:
    try:
        return call_in_worker(partial(_run, job, method, hparams))
    except ChildProcessError as error:
        return Row(method, error=str(error))


def _run(job: _Job, method: str, hparams: HyperParams) -> Row:
    logging.disable(logging.WARNING)
    disable_progress_bar()
    try:
        session = job.session(job.model, None, hparams, **job.scoring)
        session.unedited_scores = job.unedited_scores
        report = getattr(session, job.action)(job.cases, **job.options)
    except Exception as error:
        return _failed(method, error)
    return Row(
        method,
        report.after,
        report.seconds["unlearn" if session.unlearns else "edit"],
        report.peak_memory_bytes,
        report.settings,
        report.statistics,
        cases=report.cases + report.other_cases,
        notes=report.notes,
    )


def _failed(method: str, error: Exception) -> Row:
    public = next(kind for kind in type(error).__mro__ if not kind.__name__.startswith("_"))
    return Row(method, error=f"{public.__name__}: {error}")
