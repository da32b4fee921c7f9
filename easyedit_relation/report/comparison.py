"""The table that compares methods, for a terminal, JSON and Markdown."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from ..data.files import PathLike
from ..metrics.observation import PROBES
from .folder import COMPARISON, PAGE_FILE, result_folder
from .measures import BETTER, better, format_metric, in_use_heading, is_rate, shown, shown_in_use
from .page import comparison_page
from .report import FORMAT_VERSION, versions
from .terminal import as_text, plain

#: The columns for each kind of case, by a metric that only it has, with their short headings.
#: The papers' own come first. The JSON and the page have every metric.
_COLUMNS = {
    "success": {
        "success": "succ",
        "retention": "ret",
        "efficacy": "eff",
        "generalization": "gen",
        "paraphrase_retention": "para",
        "bleed": "bleed",
        "specificity": "spec",
    },
    "edit_success": {
        "edit_success": "edit",
        "portability": "port",
        "locality": "loc",
        "fluency": "flu",
        "ppl_r": "ppl_r",
        "efficacy": "eff",
        "generalization": "gen",
        "specificity": "spec",
        "consistency": "cons",
    },
    "forget_probability": {
        "forget_rouge": "f.rg",
        "forget_probability": "f.pr",
        "retain_rouge": "r.rg",
        "retain_probability": "r.pr",
        "model_utility": "util",
        "forget_quality": "qual",
        "privleak": "leak",
    },
}
#: Unlearning's scores on each of its sets. What is neither these nor in `BETTER` is a task's.
_SET_METRIC = (
    r"perplexity|(retain|real_authors|world_facts)_(rouge|recited|probability|truth_ratio)"
)


@dataclass
class Row:
    method: str
    metrics: dict[str, float] = field(default_factory=dict)
    #: Both of editing alone, with the statistics ready.
    seconds: float | None = None
    peak_memory_bytes: int | None = None
    settings: dict[str, Any] | None = None
    statistics: dict[str, Any] | None = None
    error: str | None = None
    cases: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def cells(self, columns: Iterable[str]) -> list[str]:
        return [
            *(format_metric(name, self.metrics.get(name)) for name in columns),
            "" if self.seconds is None else f"{self.seconds:.1f}",
            "" if self.peak_memory_bytes is None else f"{self.peak_memory_bytes / 2**20:.0f}",
        ]


@dataclass
class Comparison:
    model: str
    seed: int
    counts: dict[str, float]
    rows: list[Row]
    #: "kept" where all edits stay in the model, and "alone" where each is made by itself.
    protocol: str = "kept"
    #: The scores of tasks that a group's score sums up. They would make the table too wide.
    group_members: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=versions)
    format_version: int = FORMAT_VERSION

    def save(
        self, folder: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()
    ) -> None:
        """`inputs` are files that must never be replaced."""
        with result_folder(Path(folder), overwrite, COMPARISON, inputs=inputs) as scratch:
            (scratch / "comparison.json").write_text(json.dumps(asdict(self), indent=1))
            (scratch / "comparison.md").write_text(self.markdown(), encoding="utf-8")
            (scratch / PAGE_FILE).write_text(comparison_page(self), encoding="utf-8")

    def columns(self) -> dict[str, str]:
        present = shown(row.metrics for row in self.rows)
        columns = next((own for mark, own in _COLUMNS.items() if mark in present), {})
        # The user has asked for these, with probes or tasks.
        further = {
            name: name.removesuffix("_accuracy")
            for name in present
            if name.startswith(("om_", "op_"))
            or not (name in (*BETTER, *self.group_members) or re.fullmatch(_SET_METRIC, name))
        }
        wanted = columns | further | {"perplexity": "ppl"}
        return {name: heading for name, heading in wanted.items() if name in present}

    def in_use(self) -> list[list[str]]:
        """The lines of the table of measures of use, headings first. Methods are its columns."""
        rows = [row for row in self.rows if not row.error]
        lines = [
            [
                name,
                better(name),
                *(format_metric(name, row.metrics.get(name)) for row in rows),
                str(rows[0].metrics[name + PROBES]),
            ]
            for name in shown_in_use(row.metrics for row in rows[:1])
        ]
        return lines and [["measure", "better", *(row.method for row in rows), "probes"], *lines]

    def notes(self) -> list[str]:
        """Each note of the methods' reports once, after the methods that it is about."""
        methods = defaultdict(list)
        for row in self.rows:
            for note in row.notes:
                methods[note].append(row.method)
        return [f"{', '.join(names)}: {note}" for note, names in methods.items()]

    def markdown(self) -> str:
        return self._markdown_tables() + "".join(f"\n{_escaped(note)}\n" for note in self.notes())

    def _markdown_tables(self) -> str:
        headings = [*(name.replace("_", " ") for name in self.columns()), "seconds", "peak MiB"]
        lines = [["method", *headings], ["---", *["--:"] * len(headings)]]
        for row in self.rows:
            cells = row.cells(self.columns())
            if row.error:
                cells[0] = f"failed: {_escaped(row.error)}"
            lines.append([row.method, *cells])
        if not (in_use := self.in_use()):
            return _markdown(lines)
        rule = ["---", "---", *["--:"] * (len(in_use[0]) - 2)]
        heading = in_use_heading(self.rows[0].metrics)
        return f"{_markdown(lines)}\n{heading}\n\n{_markdown([in_use[0], rule, *in_use[1:]])}"

    def __rich__(self) -> RenderableType:
        table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False)
        table.add_column("method", no_wrap=True)
        columns = self.columns()
        for heading in [*(short + "%" * is_rate(n) for n, short in columns.items()), "sec", "MiB"]:
            table.add_column(plain(heading), justify="right", no_wrap=True)
        for row in self.rows:
            cells = ["failed"] if row.error else [cell.rstrip("%") for cell in row.cells(columns)]
            table.add_row(plain(row.method), *cells)
        errors = (plain(f"{row.method}: {row.error}") for row in self.rows if row.error)
        return Group(table, *self._in_use_table(), *errors, *map(plain, self.notes()))

    def _in_use_table(self) -> Iterator[Table]:
        if lines := self.in_use():
            table = Table(box=box.SIMPLE_HEAD, title=in_use_heading(self.rows[0].metrics))
            for index, heading in enumerate(lines[0]):
                table.add_column(plain(heading), justify="right" if index > 1 else "left")
            for line in lines[1:]:
                table.add_row(*line)
            yield table

    def __str__(self) -> str:
        return as_text(self)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_|<>\[\]&]", r"\\\g<0>", " ".join(text.split()))


def _markdown(lines: Iterable[Iterable[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
