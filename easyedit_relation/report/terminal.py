"""Reports as tables for a terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from .report import Report

EXAMPLES = 3
#: The metrics that are shown, in order, and which way is better.
BETTER = {
    "success": "higher",
    "efficacy": "higher",
    "retention": "lower",
    "generalization": "higher",
    "paraphrase_retention": "lower",
    "bleed": "lower",
    "specificity": "higher",
    "specificity_sure": "higher",
    "replacement_efficacy": "higher",
    "success_token_accuracy": "higher",
    "retention_token_accuracy": "lower",
    "perplexity": "lower",
}


def format_metric(name: str, value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if name == "perplexity" else f"{value:.1%}"


def as_text(renderable: RenderableType) -> str:
    console = Console(color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def summary_of(report: "Report") -> RenderableType:
    title = Text(f"{report.method or 'scores'} on {report.model}", style="bold")
    tables = [_metrics(report), _examples(report)] if report.before else []
    return Group(title, *tables, *map(Text, _remarks(report)))


def _metrics(report: "Report") -> Table:
    latest = report.after or report.before
    columns = {"before": report.before, "after": report.after}
    columns[f"{latest['known_cases']} known cases"] = {
        name.removeprefix("known_"): value for name, value in latest.items() if "known_" in name
    }
    table = Table("metric", "better", box=box.SIMPLE_HEAD)
    for heading in filter(columns.__getitem__, columns):
        table.add_column(heading, justify="right")
    for name, direction in BETTER.items():
        if name in report.before:
            cells = (format_metric(name, column.get(name)) for column in columns.values() if column)
            table.add_row(name, direction, *cells)
    return table


def _examples(report: "Report") -> Table:
    phases = ["before", "after"] if report.after else ["before"]
    table = Table("", "prompt", *phases, box=box.SIMPLE_HEAD)
    for case in [case for case in report.cases if "before" in case][:EXAMPLES]:
        for kind in ("old", "new"):
            replies = (case[phase]["said"][f"{kind}_prompt"][0]["said"] for phase in phases)
            table.add_row(kind, *map(plain, [case[f"{kind}_prompt"], *replies]))
    return table


def plain(text: str) -> Text:
    """Users' and models' text, with no markup or terminal escape left to act on."""
    return Text("".join(c for c in " ".join(text.split()) if c.isprintable()))


def _remarks(report: "Report") -> Iterator[str]:
    counts = report.summary["counts"]
    yield ", ".join(f"{count} {name}" for name, count in counts.items() if count) + "."
    if counts.get("collided"):
        yield (
            "Where two prompts start alike up to the subject, their keys collide, "
            "and this method cannot tell them apart."
        )
    yield "Seconds: " + ", ".join(f"{name} {s:.1f}" for name, s in report.seconds.items()) + "."
