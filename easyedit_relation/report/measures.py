"""How each metric is shown: its place in a table, which way is better, and its format."""

import re
from collections.abc import Iterable, Mapping

from ..metrics.in_use import MEASURES
from ..metrics.observation import AFTER_MENTION, PROBES

_HIGHER, _LOWER = "higher", "lower"
#: The measures of an edit in use, which have a table of their own.
IN_USE = {
    **{name: _HIGHER if expected.after else _LOWER for name, expected in MEASURES.items()},
    "gone_admitted": _HIGHER,
    "gone_invented": _LOWER,
    "loops": _LOWER,
    AFTER_MENTION: _LOWER,
}
#: In the order in which they are shown. Any other metric follows, and is a rate to be kept high.
BETTER = {
    "success": _HIGHER,
    "efficacy": _HIGHER,
    "retention": _LOWER,
    "generalization": _HIGHER,
    "paraphrase_retention": _LOWER,
    "bleed": _LOWER,
    "specificity": _HIGHER,
    "specificity_sure": _HIGHER,
    "replacement_efficacy": _HIGHER,
    "success_token_accuracy": _HIGHER,
    "retention_token_accuracy": _LOWER,
    **dict.fromkeys(
        ["edit_success", "rephrase_success", "portability", "portability_said"], _HIGHER
    ),
    **dict.fromkeys(["locality", "fluency", "consistency"], _HIGHER),
    "ppl_r": _LOWER,
    **{f"{metric}_{kind}": _LOWER for kind in ("wiki", "rep", "que") for metric in ("om", "op")},
    **{f"forget_{metric}": _LOWER for metric in ("rouge", "recited", "probability")},
    **dict.fromkeys(["forget_truth_ratio", "forget_quality"], _HIGHER),
    "privleak": "nearer 0",
    "model_utility": _HIGHER,
}
#: The metrics that are not shares.
_FORMATS = {
    **dict.fromkeys(["fluency", "ppl_r"], ".2f"),
    "consistency": ".3f",
    "forget_quality": ".2g",
    "privleak": ".1f",
}
#: lm-evaluation-harness's metrics that are not shares, as parts of a name such as
#: `wikitext_bits_per_byte`. Our own perplexities are named in the same way.
_TASK_METRICS = {
    r"perplexity": (_LOWER, ".2f"),
    r"bits_per_byte|brier_score": (_LOWER, ".3f"),
    r"ter": (_LOWER, ".2f"),
    r"mcc": (_HIGHER, ".3f"),
    r"bleu(?!_acc)|chrf|rouge(1|2|L)_(max|diff)|likelihood": (_HIGHER, ".2f"),
}


def shown(summaries: Iterable[Mapping[str, float]]) -> list[str]:
    """The metrics that any of the summaries has, in order, with perplexity last.

    The measures of use are left to `shown_in_use`.
    """
    names = dict.fromkeys(
        name
        for summary in summaries
        for name in summary
        if not name.startswith(("known_", "in_use_")) and name.removesuffix(PROBES) not in IN_USE
    )
    others = sorted((name for name in names if name not in BETTER), key="perplexity".__eq__)
    return [name for name in BETTER if name in names] + others


def shown_in_use(summaries: Iterable[Mapping[str, float]]) -> list[str]:
    """The measures of use that had probes, even if none of those counted."""
    names = {name for summary in summaries for name in summary}
    return [name for name in IN_USE if name + PROBES in names]


def in_use_heading(summary: Mapping[str, float]) -> str:
    form = "in chat" if summary["in_use_chat"] else "as plain text"
    return f"In use: {summary['in_use_cases']} cases, scored {form}"


def _task_metric(name: str) -> tuple[str, str] | None:
    found = (own for part, own in _TASK_METRICS.items() if re.search(f"_({part})_", f"_{name}_"))
    return next(found, None)


def better(name: str) -> str:
    """Whether a task's accuracy should stay or fall depends on the task."""
    if direction := BETTER.get(name) or IN_USE.get(name):
        return direction
    if task_metric := _task_metric(name):
        return task_metric[0]
    return "" if name.endswith("_accuracy") else _HIGHER


def is_rate(name: str) -> bool:
    return _format(name) == ".1%"


def format_metric(name: str, value: float | None) -> str:
    if value is None:
        return ""
    # A task may define a metric of its own, on any scale.
    return format(value, ".2f" if is_rate(name) and abs(value) > 1 else _format(name))


def _format(name: str) -> str:
    task_metric = _task_metric(name)
    return task_metric[1] if task_metric else _FORMATS.get(name, ".1%")
