"""Reports as tables for a terminal."""

from collections.abc import Iterator
from textwrap import shorten
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..metrics.observation import PROBES
from .measures import better, format_metric, in_use_heading, shown, shown_in_use
from .worst import broken_edits, worst_replies

if TYPE_CHECKING:
    from .plots import Plot
    from .report import Report

EXAMPLES, WORST_REPLIES, BROKEN_EDITS = 3, 5, 10
_MAIN_PROMPTS = {"old_prompt": "old", "new_prompt": "new", "prompt": "", "question": ""}


def as_text(renderable: RenderableType) -> str:
    console = Console(color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


def summary_of(report: "Report") -> RenderableType:
    title = plain(" on ".join(filter(None, [report.method or "scores", report.model])))
    title.stylize("bold")
    tables = [_metrics(report), *in_use_tables(report), _examples(report)] if report.before else []
    plotted = [_plot(plot) for plot in report.plots if plot.kind in ("line", "bar")]
    return Group(title, *_broken(report), *tables, *plotted, *map(plain, _remarks(report)))


def _broken(report: "Report") -> Iterator[Table]:
    if broken := broken_edits(report):
        title = f"Earlier edits that no longer hold: {len(broken)}"
        table = Table("edit", "made by", "prompt", "target", box=box.SIMPLE_HEAD, title=title)
        table.min_width = len(title)
        for row in broken[:BROKEN_EDITS]:
            table.add_row(*map(plain, row))
        yield table


def _metrics(report: "Report") -> Table:
    latest = report.after or report.before
    columns = {"before": report.before, "after": report.after}
    columns[f"{latest.get('known_cases')} known cases"] = {
        name.removeprefix("known_"): value
        for name, value in latest.items()
        if name.startswith("known_")
    }
    table = Table("metric", "better", box=box.SIMPLE_HEAD)
    for heading in filter(columns.__getitem__, columns):
        table.add_column(heading, justify="right")
    for name in shown([report.before, report.after]):
        cells = (format_metric(name, column.get(name)) for column in columns.values() if column)
        table.add_row(plain(name), better(name), *cells)
    return table


def in_use_tables(report: "Report", replies: int = WORST_REPLIES) -> Iterator[Table]:
    """The measures of use, and then so many of the worst replies."""
    latest = report.after or report.before
    if not (names := shown_in_use([latest])):
        return
    phases = {
        phase: report.summary[phase] for phase in ("before", "after") if report.summary[phase]
    }
    table = Table("measure", "better", box=box.SIMPLE_HEAD, title=in_use_heading(latest))
    for heading in [*phases, "probes"]:
        table.add_column(heading, justify="right")
    for name in names:
        cells = (format_metric(name, summary.get(name)) for summary in phases.values())
        table.add_row(name, better(name), *cells, str(latest[name + PROBES]))
    yield table

    if worst := worst_replies(report.cases)[:replies]:
        table = Table("", "prompt", "before", "after", box=box.SIMPLE_HEAD, title="Worst replies")
        for reply in worst:
            # A prompt's end matters most: it may open with a passage.
            prompt = reply.prompt if len(reply.prompt) < 160 else f"[...] {reply.prompt[-100:]}"
            texts = (reply.measure.replace("_", " "), prompt, reply.before, reply.after)
            table.add_row(*map(plain, texts))
        yield table


def _examples(report: "Report") -> Table:
    phases = ["before", "after"] if report.after else ["before"]
    table = Table("", "prompt", *phases, box=box.SIMPLE_HEAD)
    for case in [case for case in report.cases if "before" in case][:EXAMPLES]:
        for kind in filter(case["before"]["said"].__contains__, _MAIN_PROMPTS):
            replies = (case[phase]["said"][kind][0]["said"] for phase in phases)
            texts = (shorten(text, 160) for text in (case[kind], *replies))
            table.add_row(_MAIN_PROMPTS[kind], *map(plain, texts))
    return table


def _plot(plot: "Plot") -> Table:
    table = Table(box=box.SIMPLE_HEAD, title=plain(plot.title))
    for heading in [plot.x_label, *plot.series]:
        table.add_column(plain(heading))
    for x, *values in zip(plot.x, *plot.series.values(), strict=True):
        table.add_row(plain(str(x)), *(f"{round(value, 3):g}" for value in values))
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
    yield from report.notes
    yield "Seconds: " + ", ".join(f"{name} {s:.1f}" for name, s in report.seconds.items()) + "."
