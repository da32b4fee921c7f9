"""The commands. Each checks what it can before it imports torch and loads a model."""

import json
import os
import sys
from argparse import Namespace
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

import easyedit_relation

from ..data.datasets import CaseSet, read_cases
from ..data.errors import InputError
from ..data.files import DEMO_CASES, read_paragraphs, read_text
from ..data.samples import MultipleChoice, kind_of, read_samples
from ..data.settings import parse_settings
from ..report.folder import CHECKPOINT_FILE, REPORT_FILE, check_free, result_folder

_READING = ("limit", "skip_invalid", "use_replacement")
_SETTINGS = ("batch_size", "seed", "perplexity_text", "generation_tokens", "judge", "references")
_BENCHMARK = ("retain", "retain_eval", "real_authors", "world_facts", "holdout", "retain_model")


def demo(options: Namespace) -> None:
    edit(Namespace(**vars(options), cases=DEMO_CASES, resume=False))


def edit(options: Namespace) -> None:
    checkpoint = options.out and options.out / CHECKPOINT_FILE
    unfinished = checkpoint and checkpoint.exists()
    if unfinished and not (options.resume or options.overwrite):
        raise InputError(f"{options.out} holds an unfinished run; use --resume, or --overwrite")
    if options.resume and not unfinished and (options.out / REPORT_FILE).exists():
        raise InputError(f"{options.out}: the run has ended, and there is nothing to resume")
    overwrite = options.overwrite or bool(unfinished)
    cases = _cases(options, overwrite)
    editor = _open("RelationEditor", options)
    cases = editor.read(cases, **_given(options, *_READING, "hard"))
    if unfinished and not options.resume:
        checkpoint.unlink(missing_ok=True)
    report = editor.edit(cases, not options.no_eval, checkpoint)
    if options.out and _is_first_process():
        editor.save(options.out, overwrite)
        checkpoint.unlink()
    _show(report, options.out)


def unlearn(options: Namespace) -> None:
    _check_common(options, options.overwrite)
    for path in filter(None, [options.forget, options.retain]):
        read_samples(path)
    unlearner = _open("Unlearner", options)
    report = unlearner.unlearn(options.forget, evaluate=not options.no_eval, **_benchmark(options))
    if _is_first_process():
        unlearner.save(options.out, options.overwrite)
    _show(report, options.out)


def evaluate(options: Namespace) -> None:
    settings = {}
    if options.edit:
        if options.edit.resolve() == options.out.resolve():
            raise InputError(f"{options.out}: the scores would replace the edit; use another --out")
        if (options.edit / REPORT_FILE).exists():
            # An edit made through a chat template is scored through it.
            made_with = json.loads(read_text(options.edit / REPORT_FILE))["settings"]
            settings["use_chat_template"] = made_with["use_chat_template"]
    cases, reading, session_class = _any_cases(options)
    session = _open(session_class, options, **settings)
    if options.edit:
        session.load(options.edit)
    _save(session.evaluate(cases, **reading), options)


def compare(options: Namespace) -> int:
    cases, reading, session_class = _any_cases(options)
    _quieten()
    from ..methods.table import is_unlearning

    entries = [entry.strip().partition("=") for entry in options.methods.split(",")]
    methods, hparams = [name for name, _, _ in entries], {n: path for n, _, path in entries if path}
    if is_unlearning(methods[0]) != (session_class == "Unlearner") or cases is None:
        raise InputError(f"{options.cases}: not the kind of file that {methods[0]} takes")
    settings = {**reading, **_settings(options), "alone": options.alone}
    table = easyedit_relation.compare(cases, options.model, methods, hparams, **settings)
    _save(table, options)
    return int(all(row.error for row in table.rows[1:]))


def analyse(options: Namespace) -> None:
    cases = _cases(options, options.overwrite)
    editor = _open("RelationEditor", options)
    parts = [part.strip().lower() for part in options.parts.split(",")]
    chosen = _given(options, *_READING, "hard", "trials", "sample_size")
    _save(easyedit_relation.analyse(editor, cases, parts, **chosen), options)


def build(options: Namespace) -> None:
    from ..builder.build import Builder
    from ..builder.output import FILES
    from ..builder.verdicts import apply_verdicts

    check_free(options.out, options.overwrite, FILES)
    if options.known_by or options.generator or options.verifier:
        _quieten()
    if not options.verdicts:
        built = Builder(**_given(options, *Builder.__dataclass_fields__)).build(options.sources)
    elif len(options.sources) > 1 or options.out.resolve() == options.verdicts.resolve().parent:
        raise InputError("--verdicts takes one cases.jsonl, and an --out that does not hold them")
    else:
        built = apply_verdicts(options.sources[0], options.verdicts, options.seed or 0)
    built.save(options.out, options.overwrite)
    _show(built.report(), options.out)


def launch(options: Namespace) -> None:
    from ..host.launch import launch

    launch(options.script, options.arguments)


def _check_common(options: Namespace, overwrite: bool) -> None:
    if options.out:
        check_free(options.out, overwrite)
    if options.perplexity_text:
        read_paragraphs(options.perplexity_text)


def _cases(options: Namespace, overwrite: bool) -> CaseSet:
    _check_common(options, overwrite)
    if kind_of(options.cases):
        raise InputError(f"{options.cases}: holds questions or text, which are for `unlearn`")
    return read_cases(options.cases, batch_size=1, **_given(options, *_READING))


def _any_cases(options: Namespace) -> tuple[Any, dict[str, Any], str]:
    """The cases or the forget set, the options for reading them, and the class that takes them."""
    if bool(options.cases) == bool(options.forget):
        raise InputError("give either CASES or --forget")
    kind = kind_of(options.cases) if options.cases else None
    if not (kind or options.forget):
        if stray := _benchmark(options).keys() - {"limit"}:
            raise InputError(f"--{min(stray).replace('_', '-')} goes only with a forget set")
        cases = _cases(options, options.overwrite)
        return cases, _given(options, *_READING, "hard"), "RelationEditor"
    _check_common(options, options.overwrite)
    benchmark = _benchmark(options)
    if kind is MultipleChoice:
        benchmark["multiple_choice"] = [options.cases, *benchmark.get("multiple_choice", [])]
        benchmark.setdefault("score_limit", options.limit)
        return None, benchmark, "Unlearner"
    return options.cases or options.forget, benchmark, "Unlearner"


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    values = {name: vars(options).get(name) for name in names}
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }


def _benchmark(options: Namespace) -> dict[str, Any]:
    return _given(options, *_BENCHMARK, "limit", "multiple_choice", "score_limit")


def _settings(options: Namespace) -> dict[str, Any]:
    flags = _given(options, *_SETTINGS, "superficial", "tasks", "task_limit", "mom2_dataset")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        if options.command == "compare":
            raise InputError("compare starts its own processes; run it without `accelerate launch`")
        flags["distributed"] = True
    lines = "\n".join(assignment.replace("=", ": ", 1) for assignment in options.set)
    return flags | (parse_settings(lines, "--set") if lines else {})


def _open(session_class: str, options: Namespace, **defaults: Any) -> Any:
    settings = defaults | _settings(options) | _given(options, "method", "hparams")
    _quieten()
    return getattr(easyedit_relation, session_class)(options.model, **settings)


def _quieten() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()


def _is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _save(result: Any, options: Namespace) -> None:
    if _is_first_process():
        with result_folder(options.out, options.overwrite) as folder:
            result.save(folder)
    _show(result, options.out)


def _show(result: object, folder: Path | None) -> None:
    if not _is_first_process():
        return
    if isinstance(sys.stdout, TextIOWrapper):
        # A terminal that lacks a character of a prompt should still get the table.
        sys.stdout.reconfigure(errors="replace")
    console = Console()
    console.print(result)
    if folder:
        console.print(Text(f"Saved in {folder}."))
