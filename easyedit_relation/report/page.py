"""`report.html`: one file that needs nothing else. The template escapes all that it is given."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..metrics.observation import PROBES
from .intervals import interval
from .measures import better, format_metric, in_use_heading, is_rate, shown, shown_in_use
from .plots import Plot
from .worst import broken_edits, worst_replies, wrong_replies

if TYPE_CHECKING:
    from .comparison import Comparison
    from .report import Report

WORST_REPLIES = 20
#: Earlier edits that broke come first, then failures, then what was skipped.
_ORDER = {"broken": -1, "failed": 0, "undone": 0, "untried": 1, "skipped": 1, "dropped": 1}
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
        tables=list(_tables(columns)),
        worst=[("", reply) for reply in worst_replies(report.cases)[:WORST_REPLIES]],
        broken=broken_edits(report),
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
        tables=list(_tables(columns)),
        worst=[
            (row.method, reply)
            for row in rows
            for reply in worst_replies(row.cases)[: max(1, WORST_REPLIES // len(rows))]
        ],
        broken=[],
        notes=[f"{row.method} failed: {row.error}" for row in comparison.rows if row.error]
        + comparison.notes(),
        plots=plots if timed else [],
        cases=_cases(cases),
        details={"Versions": comparison.versions},
    )


def _render(**content: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader(__package__ or "", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return pages.get_template("page.html").render(content)


def _tables(
    columns: Mapping[str, tuple[Mapping[str, float], list[Any], str]],
) -> Iterator[dict[str, Any]]:
    """Each column is a summary, with the cases and the phase that it was taken over."""
    columns = {name: column for name, column in columns.items() if column[0]}

    def cell(metric: str, summary: Mapping[str, float], cases: list[Any], phase: str) -> Any:
        value = summary.get(metric)
        ends = interval(cases, phase, metric, value) if value is not None else None
        return {
            "value": format_metric(metric, value),
            "interval": " to ".join(format_metric(metric, end) for end in ends or ()),
            "probes": summary.get(metric + PROBES),
            "share": value if is_rate(metric) and value and 0 < value <= 1 else None,
        }

    def table(name: str, heading: str, metrics: list[str]) -> dict[str, Any]:
        rows = [(m, better(m), [cell(m, *column) for column in columns.values()]) for m in metrics]
        return {"id": name, "heading": heading, "columns": list(columns), "rows": rows}

    summaries = [summary for summary, _, _ in columns.values()]
    if metrics := shown(summaries):
        yield table("scores", "Scores", metrics)
    if metrics := shown_in_use(summaries[:1]):
        yield table("in-use", in_use_heading(summaries[0]), metrics)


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
        phases = [case[phase]["said"] for phase in _PHASES if phase in case]
        texts = [
            {(kind, reply["prompt"]): reply["said"] for kind in said for reply in said[kind]}
            for said in phases
        ]
        wrong = {reply.prompt for reply in wrong_replies(case)}
        replies = [
            (kind, prompt, [own.get((kind, prompt), "") for own in texts], prompt in wrong)
            for kind, prompt in (texts[0] if texts else ())
        ]
        return {
            **{key: case.get(key, "") for key in ("position", "status", "reason")},
            "source": case.get("method") or case.get("set") or "",
            "title": " \N{RIGHTWARDS ARROW} ".join(
                str(case[key]) for key in _HEADINGS if case.get(key) not in (None, "")
            ),
            "replies": replies
            or [(key, case[key], [], False) for key in _PROMPTS if case.get(key)],
        }

    return list(map(view, sorted(cases, key=lambda case: _ORDER.get(case["status"], 2))))
