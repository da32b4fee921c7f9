"""The commands. Each checks what it can before it imports torch and loads a model."""

import json
import sys
from argparse import Namespace
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from ..data.datasets import read_cases
from ..data.errors import InputError
from ..data.files import DEMO_CASES, read_paragraphs, read_text
from ..data.settings import parse_settings
from ..report.folder import REPORT_FILE, check_free, result_folder

if TYPE_CHECKING:
    from ..editor import RelationEditor


def demo(options: Namespace) -> None:
    edit(Namespace(**vars(options), cases=DEMO_CASES, skip_invalid=False, use_replacement=False))


def edit(options: Namespace) -> None:
    _check_files(options)
    editor = _editor(options.model, options.method, options.hparams, **_settings(options))
    report = editor.edit(options.cases, not options.no_eval, **_reading(options))
    if options.out:
        editor.save(options.out, options.overwrite)
    _show(report, options.out)


def evaluate(options: Namespace) -> None:
    _check_files(options)
    settings = _settings(options)
    if options.edit:
        if options.edit.resolve() == options.out.resolve():
            raise InputError(f"{options.out}: the scores would replace the edit; use another --out")
        if (options.edit / REPORT_FILE).exists():
            # An edit made through a chat template is scored through it.
            made_with = json.loads(read_text(options.edit / REPORT_FILE))["settings"]
            settings.setdefault("use_chat_template", made_with["use_chat_template"])
    editor = _editor(options.model, **settings)
    if options.edit:
        editor.load(options.edit)
    report = editor.evaluate(options.cases, **_reading(options))
    with result_folder(options.out, options.overwrite) as folder:
        report.save(folder)
    _show(report, options.out)


def compare(options: Namespace) -> int:
    _check_files(options)
    _quieten()
    from .. import comparison

    entries = [entry.strip().partition("=") for entry in options.methods.split(",")]
    methods, hparams = [name for name, _, _ in entries], {n: path for n, _, path in entries if path}
    table = comparison.compare(
        options.cases, options.model, methods, hparams, **_reading(options), **_settings(options)
    )
    with result_folder(options.out, options.overwrite) as folder:
        table.save(folder)
    _show(table, options.out)
    return int(all(row.error for row in table.rows[1:]))


def launch(options: Namespace) -> None:
    from ..host.launch import launch

    launch(options.script, options.arguments)


def _check_files(options: Namespace) -> None:
    if options.out:
        check_free(options.out, options.overwrite)
    read_cases(options.cases, batch_size=1, **_reading(options))
    if options.perplexity_text:
        read_paragraphs(options.perplexity_text)


def _reading(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("limit", "skip_invalid", "use_replacement")}


def _settings(options: Namespace) -> dict[str, Any]:
    flags = {name: vars(options).get(name) for name in ("batch_size", "seed", "perplexity_text")}
    flags["mom2_dataset"] = vars(options).get("corpus")
    lines = "\n".join(assignment.replace("=", ": ", 1) for assignment in options.set)
    assigned = parse_settings(lines, "--set") if lines else {}
    return {name: value for name, value in flags.items() if value is not None} | assigned


def _editor(*args: Any, **settings: Any) -> "RelationEditor":
    _quieten()
    from ..editor import RelationEditor

    return RelationEditor(*args, **settings)


def _quieten() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()


def _show(result: object, folder: Path | None) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        # A terminal that lacks a character of a prompt should still get the table.
        sys.stdout.reconfigure(errors="replace")
    console = Console()
    console.print(result)
    if folder:
        console.print(Text(f"Saved in {folder}."))
