"""The result of a run, as `report.json` holds it."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from .. import __version__
from ..data.datasets import CaseSet
from ..data.files import PathLike
from ..metrics.observation import Observation
from .folder import PAGE_FILE, REPORT_FILE, SCORES, result_folder
from .page import report_page
from .plots import Plot
from .terminal import as_text, summary_of
from .worst import worst_replies

FORMAT_VERSION = 1
_SHOWN_FIELDS = {
    "subject",
    "object",
    "old_prompt",
    "new_prompt",
    "replacement",
    "prompt",
    "target_new",
}


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "transformers", "peft")}
    return {"easyedit-relation": __version__, **libraries}


@dataclass
class Report:
    method: str | None
    model: str
    seed: int
    #: Metrics under "before" and "after", and numbers of cases under "counts".
    summary: dict[str, dict[str, float]]
    #: An entry for each input record, in order.
    cases: list[dict[str, Any]]
    settings: dict[str, Any]
    seconds: dict[str, float]
    #: The dtype that the model was scored in.
    dtype: str | None = None
    peak_memory_bytes: int | None = None
    #: The name and size of the corpus that the statistics came from.
    statistics: dict[str, Any] | None = None
    #: Perplexity and general ability after so many "edits".
    timeline: list[dict[str, float]] = field(default_factory=list)
    #: The samples of the sets that are scored beside a forget set, and the model's earlier edits.
    other_cases: list[dict[str, Any]] = field(default_factory=list)
    #: The scores of tasks that the score of a group sums up.
    group_members: list[str] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Why a run ended before its last case, if it did.
    stopped: str | None = None
    versions: dict[str, str] = field(default_factory=versions)
    format_version: int = FORMAT_VERSION

    @property
    def before(self) -> dict[str, float]:
        return self.summary["before"]

    @property
    def after(self) -> dict[str, float]:
        return self.summary["after"]

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [case for case in self.cases if case["status"] == "failed"]

    @property
    def broken(self) -> list[dict[str, Any]]:
        """The earlier edits that had taken, and no longer hold."""
        return [case for case in self.other_cases if case["status"] == "broken"]

    def save(
        self, folder: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()
    ) -> None:
        """Save the scores alone. `inputs` are files that must never be replaced."""
        with result_folder(Path(folder), overwrite, SCORES, inputs=inputs) as scratch:
            self.write(scratch)

    def write(self, scratch: Path) -> None:
        """Add the report to a result that is being put together."""
        start = time.perf_counter()
        (scratch / PAGE_FILE).write_text(report_page(self), encoding="utf-8")
        self.seconds["report"] = time.perf_counter() - start
        worst = [asdict(reply) for reply in worst_replies(self.cases)]
        text = json.dumps(asdict(self) | {"worst_replies": worst}, indent=1, ensure_ascii=False)
        (scratch / REPORT_FILE).write_text(text, encoding="utf-8")

    def __rich__(self) -> RenderableType:
        return summary_of(self)

    def __str__(self) -> str:
        return as_text(self)


def case_entries(
    cases: CaseSet,
    statuses: dict[int, str],
    collided: set[int],
    before: Sequence[Observation] = (),
    after: Sequence[Observation] = (),
) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = [{**asdict(s), "status": "skipped"} for s in cases.skipped]
    for index, (position, case) in enumerate(cases.cases.items()):
        entry = {"position": position, "status": statuses[position]}
        entry |= case.model_dump(include=_SHOWN_FIELDS) | {"keys_collide": position in collided}
        for phase, observations in (("before", before), ("after", after)):
            if observations:
                entry[phase] = describe(observations[index], before[index])
        entries.append(entry)
    return sorted(entries, key=lambda entry: entry["position"])


def describe(seen: Observation, unedited: Observation | None = None) -> dict[str, Any]:
    said = {
        name: [{"prompt": reply.question.prompt, "said": reply.text} for reply in replies]
        for name, replies in seen.replies.items()
        if replies
    }
    return {"said": said, "scores": seen.against(unedited or seen)}
