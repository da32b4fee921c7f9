"""A built set, in our format and in the paired one that ReEditBench uses, with its report."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data.files import PathLike
from ..report.folder import PAGE_FILE, REPORT_FILE, result_folder
from ..report.plots import Plot
from ..report.report import Report
from .collect import Drop
from .review import write_sample

CASES_FILE, PAIRED_FILE, REVIEW_FILE = "cases.jsonl", "paired.json", "review.csv"
FILES = (CASES_FILE, PAIRED_FILE, REVIEW_FILE, PAGE_FILE, REPORT_FILE)
#: The report lists so many examples of each reason, and of the cases that were kept.
EXAMPLES = 200


@dataclass
class Built:
    cases: list[dict[str, Any]]
    dropped: list[Drop]
    settings: dict[str, Any]
    seconds: dict[str, float] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def report(self) -> Report:
        reasons, listed = Counter(drop.reason for drop in self.dropped), Counter[str]()
        entries: list[dict[str, Any]] = []
        for drop in self.dropped:
            listed[drop.reason] += 1
            if listed[drop.reason] <= EXAMPLES:
                reason = ": ".join(filter(None, [drop.reason, drop.detail]))
                entries.append({"status": "dropped", "subject": drop.subject, "reason": reason})
        entries += [
            {**case, "position": n, "status": "kept"}
            for n, case in enumerate(self.cases[:EXAMPLES], 1)
        ]
        counts = {**self.counts, "cases": len(self.cases), "dropped": len(self.dropped)}
        kinds = Counter(case["type"] for case in self.cases)
        return Report(
            "build",
            "",
            self.settings["seed"],
            {"before": {}, "after": {}, "counts": counts, "dropped": dict(reasons.most_common())},
            entries,
            self.settings,
            self.seconds,
            plots=[
                Plot("Cases", "bar", "type", "cases", list(kinds), {"cases": list(kinds.values())})
            ],
            notes=[
                *(f"{count} dropped: {reason}." for reason, count in reasons.most_common()),
                *self.notes,
            ],
        )

    def save(
        self, folder: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()
    ) -> None:
        """`inputs` are the files that the set was made from, which are never replaced."""
        with result_folder(Path(folder), overwrite, FILES, inputs=inputs) as scratch:
            lines = (json.dumps(case, ensure_ascii=False) + "\n" for case in self.cases)
            (scratch / CASES_FILE).write_text("".join(lines), encoding="utf-8")
            paired = json.dumps(list(map(_paired, self.cases)), ensure_ascii=False, indent=1)
            (scratch / PAIRED_FILE).write_text(paired, encoding="utf-8")
            write_sample(scratch / REVIEW_FILE, self.cases, self.settings["seed"])
            self.report().write(scratch)


def _paired(case: dict[str, Any]) -> dict[str, Any]:
    def step(side: str, index: int, answer: str) -> dict[str, Any]:
        neighbour: dict[str, str] = next(iter(case["neighbours"][index:]), {})
        return {
            "subject": case["subject"],
            "src": case[f"{side}_prompt"],
            "rephrase": next(iter(case[f"{side}_paraphrases"]), ""),
            "pred": case["object"],
            "alt": case["object"],
            "answers": [answer],
            "loc": neighbour.get("prompt", ""),
            "loc_ans": neighbour.get("answer", ""),
        }

    return {
        "type": "relation" if case["type"] == "new" else "target",
        "step1": step("old", 0, case.get("other_answer") or case["object"]),
        "step2": step("new", 1, case["object"]),
    }
