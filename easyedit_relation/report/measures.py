"""How each metric is shown: its place in a table, which way is better, and its format."""

from collections.abc import Iterable, Mapping

_HIGHER, _LOWER = "higher", "lower"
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
    **dict.fromkeys(["perplexity", "fluency", "ppl_r"], ".2f"),
    "consistency": ".3f",
    "forget_quality": ".2g",
    "privleak": ".1f",
}


def shown(summaries: Iterable[Mapping[str, float]]) -> list[str]:
    """The metrics that any of the summaries has, in order, with perplexity last."""
    names = dict.fromkeys(n for summary in summaries for n in summary if not n.startswith("known_"))
    others = sorted((name for name in names if name not in BETTER), key="perplexity".__eq__)
    return [name for name in BETTER if name in names] + others


def better(name: str) -> str:
    """Whether a task's accuracy should stay or fall depends on the task."""
    if name in BETTER:
        return BETTER[name]
    return _LOWER if name == "perplexity" else "" if name.endswith("_accuracy") else _HIGHER


def is_rate(name: str) -> bool:
    return name not in _FORMATS


def format_metric(name: str, value: float | None) -> str:
    return "" if value is None else format(value, _FORMATS.get(name, ".1%"))
