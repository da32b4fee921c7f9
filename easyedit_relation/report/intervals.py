"""95% confidence intervals. Cases are what is sampled; the probes of one case go together."""

import math
from collections.abc import Iterable, Mapping
from statistics import NormalDist, fmean, stdev
from typing import Any

from .measures import is_rate

_Z = NormalDist().inv_cdf(0.975)


def interval(
    cases: Iterable[Mapping[str, Any]], phase: str, metric: str, value: float
) -> tuple[float, float] | None:
    """Wilson's for a rate, which stays honest at 0% and 100%; else the normal one."""
    groups = []
    for case in cases:
        prefix = f"{case['set']}_" if "set" in case else ""
        scores = case.get(phase, {}).get("scores", {})
        values = [each for each in scores.get(metric.removeprefix(prefix), ()) if each is not None]
        if metric.startswith(prefix) and values:
            groups.append(values)
    if (count := len(groups)) < 2:
        return None
    if not is_rate(metric):
        margin = _Z * stdev(map(fmean, groups)) / math.sqrt(count)
        return value - margin, value + margin
    pull = _Z**2 / count
    centre = (value + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * max(0, value * (1 - value)) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - margin), min(1.0, centre + margin)
