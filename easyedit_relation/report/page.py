"""`report.html`: one file that needs nothing else. The template escapes all that it is given."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .intervals import interval
from .measures import better, format_metric, is_rate, shown
from .plots import Plot

if TYPE_CHECKING:
    from .comparison import Comparison
    from .report import Report

#: Failures come first, then what was skipped.
_ORDER = {"failed": 0, "skipped": 1, "dropped": 1}
_PHASES = ("before", "after")
_HEADINGS = ("subject", "object", "target_new", "answer")
_PROMPTS = ("old_prompt", "new_prompt", "prompt", "question")


def report_page(report: "Report") -> str:
    cases = [*report.cases, *report.other_cases]
    columns = {phase: (report.summary[phase], cases, phase) for phase in _PHASES}
    title = " on ".join(filter(None, [report.method or "Scores", report.model]))
    return _render(
        title=title,
        counts=report.summary["counts"],
        table=_table(columns),
        notes=report.notes,
        plots=[*_timeline_plots(report.timeline), *report.plots],
        cases=_cases(cases),
        details={
            "Seconds": {k: f"{v:.1f}" for k, v in report.seconds.items()},
            "Settings": report.settings,
            "Versions": report.versions,
        },
    )


def comparison_page(comparison: "Comparison") -> str:
    rows = [row for row in comparison.rows if not row.error]
    columns = {
        row.method: (row.metrics, row.cases, "after" if index else "before")
        for index, row in enumerate(rows)
    }
    timed = {row.method: row.seconds for row in rows if row.seconds is not None}
    plots = [Plot("Time", "bar", "", "seconds", list(timed), {"seconds": list(timed.values())})]
    cases = [{**case, "method": row.method} for row in rows[1:] for case in row.cases]
    return _render(
        title=f"Methods compared on {comparison.model}",
        counts={name: count for name, count in comparison.counts.items() if name != "scored"},
        table=_table(columns),
        notes=[f"{row.method} failed: {row.error}" for row in comparison.rows if row.error],
        plots=plots if timed else [],
        cases=_cases(cases),
        details={"Versions": comparison.versions},
    )


def _render(**content: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__ or "", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return pages.get_template("page.html").render(content)


def _table(columns: Mapping[str, tuple[Mapping[str, float], list[Any], str]]) -> dict[str, Any]:
    """Each column is a summary, with the cases and the phase that it was taken over."""
    columns = {name: column for name, column in columns.items() if column[0]}

    def cell(metric: str, summary: Mapping[str, float], cases: list[Any], phase: str) -> Any:
        value = summary.get(metric)
        ends = interval(cases, phase, metric, value) if value is not None else None
        return {
            "value": format_metric(metric, value),
            "interval": " to ".join(format_metric(metric, end) for end in ends or ()),
            "share": max(0, value) if value is not None and is_rate(metric) else None,
        }

    metrics = shown(summary for summary, _, _ in columns.values())
    rows = [(m, better(m), [cell(m, *column) for column in columns.values()]) for m in metrics]
    return {"columns": list(columns), "rows": rows}


def _timeline_plots(timeline: list[dict[str, float]]) -> Iterator[Plot]:
    if len(timeline) < 3:
        return
    series = {
        name: [point[name] for point in timeline]
        for name in timeline[0]
        if all(name in p for p in timeline)
    }
    edits, perplexity = series.pop("edits"), {"perplexity": series.pop("perplexity")}
    yield Plot("Perplexity as edits accumulate", "line", "edits", "perplexity", edits, perplexity)
    if series:
        yield Plot("General ability as edits accumulate", "line", "edits", "score", edits, series)


def _cases(cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def view(case: dict[str, Any]) -> dict[str, Any]:
        before, after = (case.get(phase, {}).get("said", {}) for phase in _PHASES)
        replies = [
            (
                kind,
                reply["prompt"],
                [said[kind][i]["said"] for said in (before, after) if kind in said],
            )
            for kind, group in before.items()
            for i, reply in enumerate(group)
        ]
        return {
            **{key: case.get(key, "") for key in ("position", "status", "reason")},
            "source": case.get("method") or case.get("set") or "",
            "title": " \N{RIGHTWARDS ARROW} ".join(
                str(case[key]) for key in _HEADINGS if case.get(key) not in (None, "")
            ),
            "replies": replies or [(key, case[key], []) for key in _PROMPTS if case.get(key)],
        }

    return list(map(view, sorted(cases, key=lambda case: _ORDER.get(case["status"], 2))))
