"""The table that compares methods, for a terminal, JSON and Markdown."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from .report import FORMAT_VERSION, versions
from .terminal import as_text, format_metric, plain

#: The paper's four columns come first.
COLUMNS = {
    "success": "success",
    "retention": "retention",
    "efficacy": "efficacy",
    "generalization": "generalization",
    "paraphrase_retention": "paraphrase retention",
    "bleed": "bleed",
    "specificity": "specificity",
    "perplexity": "perplexity",
}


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

    def cells(self) -> list[str]:
        return [
            *(format_metric(name, self.metrics.get(name)) for name in COLUMNS),
            "" if self.seconds is None else f"{self.seconds:.1f}",
            "" if self.peak_memory_bytes is None else f"{self.peak_memory_bytes / 2**20:.0f}",
        ]


@dataclass
class Comparison:
    model: str
    seed: int
    counts: dict[str, float]
    rows: list[Row]
    versions: dict[str, str] = field(default_factory=versions)
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        (folder / "comparison.json").write_text(json.dumps(asdict(self), indent=1))
        (folder / "comparison.md").write_text(self.markdown(), encoding="utf-8")

    def markdown(self) -> str:
        lines = [["method", *_HEADINGS], ["---", *["--:"] * len(_HEADINGS)]]
        for row in self.rows:
            cells = row.cells()
            if row.error:
                cause = re.sub(r"[\\`*_|<>\[\]&]", r"\\\g<0>", " ".join(row.error.split()))
                cells[0] = f"failed: {cause}"
            lines.append([row.method, *cells])
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def __rich__(self) -> RenderableType:
        table = Table(box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0), show_edge=False)
        table.add_column("method", no_wrap=True)
        for heading in _SHORT_HEADINGS:
            table.add_column(heading, justify="right", no_wrap=True)
        for row in self.rows:
            cells = ["failed"] if row.error else [cell.rstrip("%") for cell in row.cells()]
            table.add_row(plain(row.method), *cells)
        return Group(table, *(plain(f"{r.method}: {r.error}") for r in self.rows if r.error))

    def __str__(self) -> str:
        return as_text(self)


_HEADINGS = (*COLUMNS.values(), "seconds", "peak MiB")
_SHORT_HEADINGS = "succ% ret% eff% gen% para% bleed% spec% ppl sec MiB".split()  # noqa: SIM905
