"""Unlearning, scoring and saving in a few lines."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeGuard

from .data.errors import InputError
from .data.files import PathLike
from .data.records import Skipped
from .data.requests import naming
from .data.samples import (
    MultipleChoice,
    Sample,
    SampleSet,
    Source,
    read_as,
    read_sample_set,
    read_samples,
    spread,
)
from .engine.ledger import Ledger, values_of
from .engine.loading import load_model
from .engine.memory import PeakMemory, halving
from .engine.network import Network
from .engine.prompter import Prompter
from .methods.apply import apply_to_model
from .methods.table import method_name
from .metrics import unlearning
from .metrics.observation import Observation
from .report.report import Report, describe
from .session import Session, check_keywords

log = logging.getLogger(__name__)

Sets = dict[str, list[Any]]
Seen = dict[str, list[Observation]]


@dataclass
class Benchmark:
    """The sets that are scored beside the forget set. docs/unlearning.md explains them."""

    retain_eval: Source | None = None
    real_authors: Source | None = None
    world_facts: Source | None = None
    holdout: Source | None = None
    multiple_choice: Sequence[PathLike] = field(default_factory=list)
    retain_model: str | None = None
    #: TOFU scores so many of its retain questions.
    score_limit: int = 400

    def read(self, forget: list[Sample], retain: Source | None) -> Sets:
        sources = {
            "retain": self.retain_eval if _is_given(self.retain_eval) else retain,
            "real_authors": self.real_authors,
            "world_facts": self.world_facts,
            "holdout": self.holdout,
        }
        sets: Sets = {name: read_samples(s) for name, s in sources.items() if _is_given(s)}
        for path in self.multiple_choice:
            name = Path(path).stem
            sets[f"{name}_choices" if name in (*sources, "forget", *sets) else name] = read_as(
                MultipleChoice, path
            )
        sets = {name: spread(items, self.score_limit) for name, items in sets.items()}
        return {"forget": forget, **sets} if forget else sets


class Unlearner(Session):
    """`Session` explains the arguments."""

    default_method = "doge"
    unlearns = True
    unused_options = ("generation_tokens", "judge", "references", "superficial")

    def unlearn(
        self,
        forget: Source,
        retain: Source | None = None,
        evaluate: bool = True,
        limit: int | None = None,
        skip_invalid: bool = False,
        **benchmark: Any,
    ) -> Report:
        """Make the model forget, and keep the change. Further keywords are `Benchmark`'s.

        With `skip_invalid`, bad records of the forget set are listed in the report.
        """
        hparams: Any = self.hparams
        options = self._benchmark(benchmark, forget, retain)
        if not evaluate and (unused := [n for n, value in benchmark.items() if _is_given(value)]):
            raise InputError(f"{unused[0]}: is only for scoring, which has been turned off")
        if isinstance(retain, str | Path):
            hparams.retain = retain
        elif retain is not None:
            hparams.retain = [sample.model_dump() for sample in read_samples(retain)]
        found = self._read(forget, limit, skip_invalid, evaluate)
        samples, ledger = list(found.samples.values()), Ledger.of(self.model)
        sets = (
            self._checked(options.read(samples, hparams.retain))
            if evaluate
            else {"forget": samples}
        )
        before = self._unedited(sets, options) if evaluate else None
        log.info("Unlearning %d samples with %s", len(samples), method_name(hparams))
        earlier = len(ledger.log.made)
        with ledger.undone_if_refused():
            with (
                self._undone_if_damaging(self._watch(), "the unlearning"),
                self._stage("unlearn"),
                PeakMemory() as peak,
            ):
                requests = [sample.request(position) for position, sample in found.samples.items()]
                apply_to_model(self.model, self.tokenizer, requests, hparams, recheck=False)
            batch = ledger.batches[-1]
            self._seconds |= batch.details["seconds"]
            after = self._score(sets) if evaluate else None
            report = self._report(found, sets, before, after, batch.failed, earlier)
            report.notes += self._edit_notes()
        report.peak_memory_bytes = peak.bytes
        report.summary["counts"]["steps"] = batch.details["steps"]
        return report

    def evaluate(
        self,
        forget: Source | None,
        retain: Source | None = None,
        limit: int | None = None,
        skip_invalid: bool = False,
        **benchmark: Any,
    ) -> Report:
        """Score the model as it was and, if it has been changed, as it is."""
        options = self._benchmark(benchmark, forget, retain)
        found = SampleSet({}, [])
        if _is_given(forget):
            found = self._read(forget, limit, skip_invalid, True)
        sets = self._checked(options.read(list(found.samples.values()), retain))
        if not sets:
            raise InputError("there is nothing to score; give a forget set, or another set")
        ledger = Ledger.of(self.model)
        after = self._score(sets) if ledger.batches else None
        before = self._unedited(sets, options)
        return self._report(found, sets, before, after, None, len(ledger.log.made))

    def _benchmark(self, keywords: dict[str, Any], *sources: Source | None) -> Benchmark:
        check_keywords(keywords, [option.name for option in fields(Benchmark)], self.hparams)
        options = Benchmark(**keywords)
        self._note_inputs(*sources, *keywords.values(), *options.multiple_choice)
        return options

    def _read(
        self, forget: Source, limit: int | None, skip_invalid: bool, scored: bool
    ) -> SampleSet:
        """The forget set, less the samples that do not fit the model if those may be skipped."""
        found = read_sample_set(forget, limit, skip_invalid)
        _, prompter = self.hparams.open(self.model, self.tokenizer)
        for position, sample in list(found.samples.items()):
            try:
                with naming(f"forget record {position}"):
                    self.hparams.check(prompter, sample.request(position))
                    if scored:
                        unlearning.check(prompter, sample)
            except InputError as error:
                if not skip_invalid or len(found.samples) == 1:
                    raise
                found.skipped.append(Skipped(position, str(error)))
                del found.samples[position]
        return found

    def _checked(self, sets: Sets) -> Sets:
        _, prompter = self.hparams.open(self.model, self.tokenizer)
        for name, items in sets.items():
            for position, item in enumerate(items if name != "forget" else (), 1):
                with naming(f"{name} record {position}"):
                    unlearning.check(prompter, item)
        return sets

    def _unedited(self, sets: Sets, options: Benchmark) -> tuple[Seen, dict[str, float], Seen]:
        """The model's scores before any change, and the retain-only model's."""
        ledger = Ledger.of(self.model)
        contents = tuple((name, tuple(items)) for name, items in sets.items())
        key = (
            values_of(ledger.unedited_weights),
            contents,
            options.retain_model,
            self.hparams.prompts_are_turns(self.tokenizer),
        )
        if key not in self.unedited_scores:
            with ledger.unedited():
                scores = self._score(sets)
            twin = self._score_twin(sets, options.retain_model) if options.retain_model else {}
            self.unedited_scores = {key: (*scores, twin)}
        return self.unedited_scores[key]

    def _score_twin(self, sets: Sets, name: str) -> Seen:
        with self._stage("score"):
            network, prompter = self.hparams.open(*load_model(name, self.hparams.device))
            wanted: Sets = {name: sets[name] for name in ("forget", "holdout") if name in sets}
            with network.frozen():
                return _observe(network, prompter, wanted, replies=False)

    def _score(self, sets: Sets) -> tuple[Seen, dict[str, float]]:
        log.info("Scoring %s", ", ".join(f"{len(items)} {name}" for name, items in sets.items()))
        with self._stage("score"), self.workspace() as work:
            network, prompter = work.network, work.prompter
            return halving(
                network,
                lambda: (_observe(network, prompter, sets), self.scorer.health(network, prompter)),
            )

    def _report(
        self,
        forget: SampleSet,
        sets: Sets,
        before: tuple[Seen, dict[str, float], Seen] | None,
        after: tuple[Seen, dict[str, float]] | None,
        failed: list[int] | None,
        earlier: int,
    ) -> Report:
        twin = before[2] if before else {}
        phases = {phase: s for phase, s in (("before", before), ("after", after)) if s}
        summary: dict[str, dict[str, float]] = {"before": {}, "after": {}}
        summary |= {phase: unlearning.summarise(s[0], twin) | s[1] for phase, s in phases.items()}
        cases: list[dict[str, Any]] = []
        for name, items in sets.items():
            positions = forget.samples if name == "forget" else range(1, len(items) + 1)
            for index, (position, item) in enumerate(zip(positions, items, strict=True)):
                status = "scored"
                if name == "forget" and failed is not None:
                    status = "failed" if position in failed else "unlearned"
                entry: dict[str, Any] = {"position": position, "set": name, "status": status}
                entry |= item.model_dump(include={"question", "answer"})
                cases.append(entry | {p: describe(s[0][name][index]) for p, s in phases.items()})
        main = [case for case in cases if case["set"] == next(iter(sets))]
        others = cases[len(main) :]
        main += [{**asdict(s), "set": "forget", "status": "skipped"} for s in forget.skipped]
        main.sort(key=lambda case: case["position"])
        summary["counts"] = {"cases": len(main), **Counter(case["status"] for case in main)}
        return self._new_report(
            None if failed is None else method_name(self.hparams),
            earlier,
            summary=summary,
            # The other sets are apart, so that `cases` lists just the input.
            cases=main,
            other_cases=others,
            notes=unlearning.reasons_for_absence(summary["before"], bool(twin))
            if "forget" in sets
            else [],
        )


def _is_given(source: Source | None) -> TypeGuard[Source]:
    """A DataFrame has no truth value."""
    return len(source) > 0 if isinstance(source, Sized) else source is not None


def _observe(
    network: Network, prompter: Prompter, sets: Mapping[str, list[Any]], replies: bool = True
) -> Seen:
    return {
        name: unlearning.observe_choices(network, prompter, items)
        if isinstance(items[0], MultipleChoice)
        else unlearning.observe(network, prompter, items, name, replies and name != "holdout")
        for name, items in sets.items()
    }
