"""The commands. Each checks what it can before it imports torch and loads a model."""

import sys
from argparse import Namespace
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

import easyedit_relation

from ..data.cases import RelationCase
from ..data.datasets import CaseSet, read_cases
from ..data.errors import DamageError, InputError
from ..data.files import DEMO_FACTS, DEMO_RELATIONS, read_paragraphs
from ..data.samples import MultipleChoice, kind_of, read_sample_set
from ..report.folder import COMPARISON, REPORT_FILE, SAVED_EDIT, SCORES, recover
from ..report.manifest import read_stored
from .arguments import ANALYSES
from .options import (
    BENCHMARK,
    EDIT_SCORING,
    EDITING,
    HEALTH,
    READING,
    given,
    inputs,
    refuse,
    settings,
    yamls,
)
from .out import Out, is_first_process


def demo(options: Namespace) -> None:
    out = _check_common(options, SAVED_EDIT)
    relations, facts = (read_cases(f, limit=options.limit) for f in (DEMO_RELATIONS, DEMO_FACTS))
    editor = _open("RelationEditor", options, generation_tokens=0)
    from .demo import replies_to, side_by_side, topics_of

    topics = topics_of([*facts, *relations])
    before = replies_to(topics, editor)
    report = editor.edit(relations, evaluate=False)
    if not report.stopped:
        report = editor.edit(facts, not options.no_eval, out.start())
    _finish_edit(editor, report, out)
    _show(side_by_side(topics, before, replies_to(topics, editor)), None)


def edit(options: Namespace) -> None:
    out = _check_common(options, SAVED_EDIT)
    if not options.writer:
        refuse(options, ["writer_url"], "needs --writer, the model that the server should run")
    cases = _cases(options)
    editor = _open("RelationEditor", options)
    cases = editor.read(cases, **given(options, *READING, "hard"))
    if options.writer:
        written = easyedit_relation.add_training_prompts(cases, options.writer, options.writer_url)
        cases = editor.read(written)
    _finish_edit(editor, editor.edit(cases, not options.no_eval, out.start()), out)


def _finish_edit(editor: Any, report: Any, out: Out) -> None:
    if report.stopped and not editor.has_edits:
        _show(report, None)
        raise DamageError(f"nothing was saved: {report.stopped}")
    out.save_edit(editor)
    _show(report, out.folder)
    if report.stopped:
        raise DamageError(report.stopped)


def unlearn(options: Namespace) -> None:
    out = _check_common(options, SAVED_EDIT)
    benchmark = _benchmark(options, options.forget)
    unlearner = _open("Unlearner", options)
    report = unlearner.unlearn(options.forget, evaluate=not options.no_eval, **benchmark)
    out.save_edit(unlearner)
    _show(report, options.out)


def evaluate(options: Namespace) -> None:
    out = _check_common(options, SCORES)
    made_with = _scoring_settings(options.edit) if options.edit else {}
    cases, reading, session_class = _any_cases(options)
    session = _open(session_class, options, **made_with)
    if options.edit:
        session.load(options.edit)
    _finish(session.evaluate(cases, **reading), out)


def compare(options: Namespace) -> int:
    out = _check_common(options, COMPARISON)
    cases, reading, session_class = _any_cases(options)
    keywords = {**reading, **settings(options), "alone": options.alone}
    _quieten()
    from ..methods.table import is_unlearning

    methods = [entry.partition("=")[0].strip() for entry in options.methods]
    if is_unlearning(methods[0]) != (session_class == "Unlearner") or cases is None:
        source = options.cases or options.forget
        raise InputError(f"{source}: not the kind of file that {methods[0]} takes")
    table = easyedit_relation.compare(
        cases, options.model, methods, yamls(options), checkpoint=out.start(), **keywords
    )
    _finish(table, out)
    return int(all(row.error for row in table.rows[1:]))


def analyse(options: Namespace) -> None:
    parts = [part.lower() for part in options.parts or ANALYSES]
    if "stability" not in parts:
        refuse(options, ["trials", "sample_size"], "goes only with --parts stability")
    out = _check_common(options, SCORES)
    cases = _cases(options)
    editor = _open("RelationEditor", options)
    chosen = given(options, *READING, "hard", "trials", "sample_size")
    _finish(easyedit_relation.analyse(editor, cases, parts, **chosen), out)


def build(options: Namespace) -> None:
    from ..builder.build import Builder
    from ..builder.output import FILES
    from ..builder.verdicts import apply_verdicts

    Out(options, FILES)
    if options.verdicts:
        refuse(
            options, Builder.__dataclass_fields__.keys() - {"seed"}, "has no use with --verdicts"
        )
        if len(options.sources) > 1:
            raise InputError("--verdicts takes one cases.jsonl")
        built = apply_verdicts(options.sources[0], options.verdicts, options.seed or 0)
    else:
        if not (options.generator_url or options.verifier_url):
            refuse(options, ["workers"], "needs --generator-url or --verifier-url")
        if not (options.generator or options.verifier):
            refuse(options, ["cache"], "needs --generator or --verifier")
        if options.known_by or options.generator or options.verifier:
            _quieten()
        built = Builder(**given(options, *Builder.__dataclass_fields__)).build(options.sources)
    built.save(options.out, options.overwrite, inputs(options))
    _show(built.report(), options.out)


def launch(options: Namespace) -> None:
    from ..host.launch import launch

    launch(options.script, options.arguments)


def _check_common(options: Namespace, results: tuple[str, ...]) -> Out:
    if vars(options).get("no_eval"):
        refuse(options, [*EDIT_SCORING, *HEALTH, *BENCHMARK], "has no use with --no-eval")
    if not settings(options).get("tasks"):
        refuse(options, ["task_limit"], "needs --tasks")
    if settings(options).get("in_use_cases") == 0:
        refuse(options, ["nli_judge"], "has no replies to judge with --in-use-cases 0")
    if options.perplexity_text:
        read_paragraphs(options.perplexity_text)
    return Out(options, results)


def _cases(options: Namespace) -> CaseSet:
    if kind_of(options.cases):
        raise InputError(f"{options.cases}: holds questions or text, which are for `unlearn`")
    cases = read_cases(options.cases, batch_size=1, **given(options, *READING))
    if isinstance(cases[0], RelationCase):
        refuse(options, ["generation_tokens", "judge"], "goes only with facts, not with relations")
    elif settings(options).get("generation_tokens") == 0:
        refuse(options, ["judge"], "has no text to rate with --generation-tokens 0")
    return cases


def _any_cases(options: Namespace) -> tuple[Any, dict[str, Any], str]:
    """The cases or the forget set, the options for reading them, and the class that takes them."""
    if bool(options.cases) == bool(options.forget):
        raise InputError("give either CASES or --forget")
    kind = kind_of(options.cases) if options.cases else None
    if not (kind or options.forget):
        refuse(options, ["retain", *BENCHMARK], "goes only with a forget set")
        return _cases(options), given(options, *READING, "hard"), "RelationEditor"
    if kind is not MultipleChoice:
        forget = options.cases or options.forget
        return forget, _benchmark(options, forget), "Unlearner"
    refuse(options, ["skip_invalid", "holdout", "retain_model"], "goes only with a forget set")
    if options.limit:
        refuse(options, ["score_limit"], "and --limit both limit the questions")
    benchmark = _benchmark(options, None)
    benchmark["multiple_choice"] = [options.cases, *benchmark.get("multiple_choice", [])]
    benchmark.setdefault("score_limit", options.limit)
    return None, benchmark, "Unlearner"


def _benchmark(options: Namespace, forget: Path | None) -> dict[str, Any]:
    """The keywords for unlearning or scoring a forget set."""
    editing = [*EDITING, *EDIT_SCORING, "use_replacement", "hard", "alone"]
    refuse(options, editing, "goes only with cases to edit, not with a forget set")
    if forget:
        read_sample_set(forget, options.limit, options.skip_invalid)
    if options.retain:
        read_sample_set(options.retain)
    return given(options, "limit", "skip_invalid", "retain", *BENCHMARK)


def _scoring_settings(edit: Path) -> dict[str, Any]:
    """An edit made through a chat template is scored through it."""
    recover(edit)
    if not (edit / REPORT_FILE).exists():
        return {}
    made_with = read_stored(edit / REPORT_FILE).get("settings", {})
    return {"use_chat_template": made_with.get("use_chat_template", False)}


def _open(session_class: str, options: Namespace, **defaults: Any) -> Any:
    keywords = defaults | settings(options) | given(options, "method", "hparams")
    _quieten()
    return getattr(easyedit_relation, session_class)(options.model, **keywords)


def _quieten() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()


def _finish(result: Any, out: Out) -> None:
    out.save(result)
    _show(result, out.folder)


def _show(result: object, folder: Path | None) -> None:
    if not is_first_process():
        return
    if isinstance(sys.stdout, TextIOWrapper):
        # A terminal that lacks a character of a prompt should still get the table.
        sys.stdout.reconfigure(errors="replace")
    console = Console()
    console.print(result)
    if folder:
        console.print(Text(f"Saved in {folder}."))
