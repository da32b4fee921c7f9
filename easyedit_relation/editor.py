"""Editing, scoring and saving in a few lines."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from .data.datasets import Case, Cases, CaseSet, read_cases
from .data.errors import InputError
from .data.files import PathLike
from .engine.checkpoint import Checkpoint, Progress
from .engine.ledger import Ledger
from .engine.memory import PeakMemory, halving
from .engine.progress import progress
from .methods.apply import apply_to_model
from .methods.locate import difficulties
from .methods.table import hparams_for, method_name
from .metrics.observation import Observation, summarise
from .report.report import Report, case_entries
from .session import Session

log = logging.getLogger(__name__)

#: The model's health is taken at most so often in the course of a run.
TIMELINE_POINTS = 10
#: A report says so in words if perplexity grows by more than this factor.
DAMAGED = 1.5

#: An observation of each case, and the scores that no case bears on.
Scores = tuple[list[Observation], dict[str, float]]


class RelationEditor(Session):
    """Edits relations or facts. `Session` explains the arguments."""

    default_method = "relink"

    def read(self, cases: Cases, hard: int | None = None, **options: Any) -> CaseSet:
        """Read cases, and check that they fit the model. The options are `read_cases`'s.

        With `hard`, only so many are kept: those with the largest residuals.
        """
        _, prompter = self.hparams.open(self.model, self.tokenizer)
        editing = options.pop("editing", True)

        def check(case: Case) -> None:
            if editing:
                self.hparams.check(prompter, case.request())
            self.scorer.check(prompter, case)

        options.setdefault("batch_size", self.hparams.batch_size)
        found = read_cases(cases, check=check, **options)
        if hard:
            residuals = dict(zip(found.cases, self.difficulties(found), strict=True))
            return found.only(sorted(residuals, key=residuals.__getitem__)[-hard:])
        return found

    def difficulties(self, cases: CaseSet) -> list[float]:
        """Each case's squared residual in the unedited model, under SPaEdit's settings."""
        hparams: Any = hparams_for("spaedit", self.hparams.model_name)
        with self._stage("difficulty"), self.workspace() as work, work.ledger.unedited():
            return difficulties(work, cases.requests(), hparams)

    def prepare(self) -> None:
        """Find or compute the statistics now. `edit` would do so itself."""
        with self._stage("statistics"), self.workspace() as work:
            halving(work.network, lambda: self.hparams.prepare(work))

    def edit(
        self,
        cases: Cases,
        evaluate: bool = True,
        checkpoint: PathLike | None = None,
        **options: Any,
    ) -> Report:
        """Make the edits in batches and keep them. Scores are taken after the last batch.

        The state is saved in the file `checkpoint` after each batch. A run that finds its own
        state there goes on from it.
        """
        found, size = self.read(cases, **options), self.hparams.batch_size
        requests, ledger = found.requests(), Ledger.of(self.model)
        saver = (
            Checkpoint(Path(checkpoint), self.model, requests, self.hparams.to_dict())
            if checkpoint
            else None
        )
        state = (saver and saver.restore()) or Progress()
        network, _ = self.hparams.open(self.model, self.tokenizer)
        self.hparams.token_budget = state.token_budget or network.token_budget
        self.prepare()
        log.info("Making %d edits with %s", len(requests) - state.done, method_name(self.hparams))
        spacing = size * -(-len(requests) // (size * TIMELINE_POINTS))
        with PeakMemory() as peak:
            for start in progress(range(state.done, len(requests), size), "Batches"):
                with self._stage("edit"):
                    apply_to_model(
                        self.model, self.tokenizer, requests[start : start + size], self.hparams
                    )
                latest, state.done = ledger.batches[-1], min(start + size, len(requests))
                state.collided, state.failed = state.collided + latest.collided, latest.failed
                if evaluate and state.done % spacing == 0 and state.done < len(requests):
                    state.timeline.append({"edits": state.done, **self._score(None)[1]})
                state.token_budget = self.hparams.token_budget
                if saver and network.team.rank == 0:
                    with self._stage("checkpoints"):
                        saver.save(state)
        if len(requests) > size:
            # A later batch may have spoilt an earlier one.
            with self._stage("edit"), self.workspace() as work:
                state.failed = [r.position for r in self.hparams.failures(work, requests)]
        before = self._unedited(found) if evaluate else None
        after = self._score(found) if evaluate else None
        report = self._report(found, state, before, after)
        report.peak_memory_bytes = peak.bytes
        return report

    def edit_each_alone(self, cases: Cases, **options: Any) -> Report:
        """KnowEdit's protocol: make one edit in the unedited model, score it, and take it back."""
        found, ledger = self.read(cases, **{**options, "batch_size": 1}), Ledger.of(self.model)
        if ledger.batches:
            raise InputError("the model holds edits; undo them first")
        self.prepare()
        before, state, seen = self._unedited(found), Progress(), []
        with PeakMemory() as peak:
            for position, case in progress(found.cases.items(), "Edits"):
                try:
                    with self._stage("edit"):
                        apply_to_model(
                            self.model, self.tokenizer, [case.request(position)], self.hparams
                        )
                    state.failed += ledger.batches[-1].failed
                    seen += self._score(found.only([position]), health=False)[0]
                finally:
                    ledger.undo()
        report = self._report(found, state, before, (seen, {}))
        report.peak_memory_bytes = peak.bytes
        return report

    def evaluate(self, cases: Cases, **options: Any) -> Report:
        """Score the unedited model and, if it has edits, the model as it is."""
        found = self.read(cases, **{**options, "batch_size": 1, "editing": False})
        after = self._score(found) if Ledger.of(self.model).batches else None
        return self._report(found, None, self._unedited(found), after)

    def _unedited(self, cases: CaseSet) -> Scores:
        ledger, hparams = Ledger.of(self.model), self.hparams
        options = (hparams.use_chat_template, hparams.seed, str(astuple(self.scorer)))
        key = (ledger.fingerprint, tuple(cases), options)
        if key not in self.unedited_scores:
            log.info("Scoring %d cases", len(cases))
            with ledger.unedited():
                self.unedited_scores = {key: self._score(cases)}
        return self.unedited_scores[key]

    def _score(self, cases: CaseSet | None, health: bool = True) -> Scores:
        with self._stage("score"), self.workspace() as work:
            network, prompter, scorer = work.network, work.prompter, self.scorer
            return halving(
                network,
                lambda: (
                    scorer.observe(network, prompter, list(cases), self.hparams.seed)
                    if cases
                    else [],
                    scorer.health(network, prompter) if health else {},
                ),
            )

    def _report(
        self, cases: CaseSet, state: Progress | None, before: Scores | None, after: Scores | None
    ) -> Report:
        failed, collided = (set(state.failed), set(state.collided)) if state else (set(), set())
        statuses = {
            position: "scored" if state is None else "failed" if position in failed else "edited"
            for position in cases.cases
        }
        unedited: Sequence[Observation] = before[0] if before else ()
        summary: dict[str, dict[str, float]] = {
            phase: summarise(scores[0], unedited) | scores[1] if scores else {}
            for phase, scores in (("before", before), ("after", after))
        }
        summary["counts"] = {
            "cases": len(cases) + len(cases.skipped),
            **Counter(statuses.values()),
            "skipped": len(cases.skipped),
            "collided": len(collided),
        }
        shelf = Ledger.of(self.model).constants.get("shelf") if state else None
        timeline = []
        if state and before and after and after[1]:
            timeline = [
                {"edits": 0, **before[1]},
                *state.timeline,
                {"edits": state.done, **after[1]},
            ]
        return self._new_report(
            method_name(self.hparams) if state else None,
            summary=summary,
            cases=case_entries(cases, statuses, collided, unedited, after[0] if after else ()),
            statistics=shelf and {"mom2_dataset": shelf.dataset, "mom2_n_samples": shelf.size},
            timeline=timeline,
            notes=list(_damage(summary["before"], summary["after"])),
        )


def _damage(before: dict[str, float], after: dict[str, float]) -> Iterator[str]:
    if "perplexity" in after and (rise := after["perplexity"] / before["perplexity"]) > DAMAGED:
        yield f"The edits have damaged the model: its perplexity is {rise:.1f} times what it was."
