"""Editing, scoring and saving in a few lines."""

import inspect
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

from .data.datasets import Case, Cases, CaseSet, read_cases
from .data.errors import DamageError, InputError
from .data.files import PathLike
from .data.requests import Request
from .engine.checkpoint import Checkpoint, Progress
from .engine.edit_file import EditFile
from .engine.ledger import Ledger, values_of
from .engine.memory import PeakMemory, halving
from .engine.progress import progress
from .methods.apply import apply_to_model, edits_of, name_of_batch
from .methods.hparams import HyperParams
from .methods.locate import LocateHyperParams, difficulties
from .methods.table import hparams_for, method_name
from .metrics.damage import Damage
from .metrics.observation import Observation, summarise
from .report.report import Report, case_entries
from .report.stopped import add_unmade_cases
from .session import Session, check_keywords

log = logging.getLogger(__name__)

#: The model's health is taken at most so often in the course of a run.
TIMELINE_POINTS = 10

#: The keywords that `edit`, `edit_each_alone` and `evaluate` pass on to `read`.
_READING = {*inspect.signature(read_cases).parameters, "hard"} - {"source", "check", "batch_size"}

#: Settings that follow from whether a run is for chat, and that 0.2.0 recorded with fixed values.
_AUTOMATIC = ("use_chat_template", "layers", "num_steps", "lr", "norm_constraint")

#: An observation of each case, and the scores that no case bears on.
Scores = tuple[list[Observation], dict[str, float]]


class RelationEditor(Session):
    """Edits relations or facts. `Session` explains the arguments."""

    default_method = "relink"

    def read(self, cases: Cases, hard: int | None = None, **options: Any) -> CaseSet:
        """Read cases, and check that they fit the model. The options are `read_cases`'s.

        With `hard`, only so many are kept: those with the largest residuals.
        """
        check_keywords(options, {*_READING, "batch_size", "editing"}, self.hparams)
        if hard is not None and hard < 1:
            raise InputError("hard: keep at least one case")
        self._note_inputs(cases.name if isinstance(cases, CaseSet) else cases)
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
        """Each case's squared residual in the unedited model."""
        hparams = self._ranking_hparams()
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
        state there goes on from it. A batch that damages the model is undone and ends the run,
        and the report's `stopped` says why.
        """
        check_keywords(options, _READING, self.hparams)
        found, ledger = self.read(cases, **options), Ledger.of(self.model)
        requests, earlier = found.requests(), len(ledger.log.made)
        with ledger.undone_if_refused():
            saver = self._checkpoint(Path(checkpoint), requests) if checkpoint else None
            edits = edits_of(self.hparams, self.tokenizer, requests)
            state = (saver and saver.restore(edits)) or Progress()
            network, _ = self.hparams.open(self.model, self.tokenizer)
            self.hparams.token_budget = state.token_budget or network.token_budget
            self.prepare()
            with PeakMemory() as peak:
                saver = None if network.team.rank else saver
                stopped = self._edit_batches(requests, state, evaluate, saver)
            superseded = (
                self._settle(state, earlier) if state.done > self.hparams.batch_size else []
            )
            made = found.only(list(found.cases)[: state.done]) if stopped else found
            before = self._unedited(made) if evaluate and state.done else None
            after = self._score(made) if before else None
            report = self._report(made, state, before, after, earlier, superseded)
        if stopped:
            add_unmade_cases(report, found, state.done, self.hparams.batch_size, stopped)
            log.warning(report.notes[-1])
        report.peak_memory_bytes = peak.bytes
        return report

    def edit_each_alone(self, cases: Cases, **options: Any) -> Report:
        """KnowEdit's protocol: make one edit in the unedited model, score it, and take it back."""
        check_keywords(options, _READING, self.hparams)
        found, ledger = self.read(cases, batch_size=1, **options), Ledger.of(self.model)
        if ledger.batches:
            raise InputError("the model holds edits; undo them first")
        self.prepare()
        before, state, seen = self._unedited(found), Progress(), []
        with PeakMemory() as peak:
            for position, case in progress(found.cases.items(), "Edits"):
                try:
                    self._apply([case.request(position)])
                    state.failed += ledger.batches[-1].failed
                    seen += self._score(found.only([position]), health=False)[0]
                finally:
                    ledger.undo()
        report = self._report(found, state, before, (seen, {}), len(ledger.log.made))
        report.peak_memory_bytes = peak.bytes
        return report

    def evaluate(self, cases: Cases, **options: Any) -> Report:
        """Score the unedited model and, if it has edits, the model as it is."""
        check_keywords(options, _READING, self.hparams)
        found = self.read(cases, batch_size=1, editing=False, **options)
        ledger = Ledger.of(self.model)
        after = self._score(found) if ledger.batches else None
        return self._report(found, None, self._unedited(found), after, len(ledger.log.made))

    def _ranking_hparams(self) -> LocateHyperParams:
        """The method's own, if it optimises targets. Otherwise SPaEdit's, with the user's."""
        own = getattr(self.hparams, "editor", self.hparams)
        if isinstance(own, LocateHyperParams):
            return own
        ranking: Any = hparams_for("spaedit", own.model_name)
        shared = {*HyperParams.setting_names()} - {"alg_name"}
        settings = {name: value for name, value in own.to_dict().items() if name in shared}
        # A method's shipped layers serve another purpose.
        shipped = hparams_for(method_name(own), own.model_name).layers
        if not own.layers or (own.layers == shipped and "layers" not in self._keywords):
            settings.pop("layers", None)
        settings |= getattr(own, "extra", {})
        ranking.update(**{name: settings[name] for name in settings.keys() & ranking.to_dict()})
        return ranking

    def _edit_batches(
        self, requests: list[Request], state: Progress, evaluate: bool, saver: Checkpoint | None
    ) -> str:
        """Returns why the run stopped short, if it did."""
        size, ledger = self.hparams.batch_size, Ledger.of(self.model)
        log.info("Making %d edits with %s", len(requests) - state.done, method_name(self.hparams))
        spacing = size * -(-len(requests) // (size * TIMELINE_POINTS))
        watch = self._watch()
        for start in progress(range(state.done, len(requests), size), "Batches"):
            batch = requests[start : start + size]
            try:
                with self._undone_if_damaging(watch, name_of_batch(batch)):
                    self._apply(batch)
                latest = ledger.batches[-1]
                state.collided, state.failed = state.collided + latest.collided, latest.failed
            except DamageError as error:
                return str(error)
            except InputError as error:
                # Once a batch has been made, the settings are sound, and its work is worth keeping.
                if not start:
                    raise
                log.warning("%d edits could not be made: %s", len(batch), error)
                state.refused |= {request.position: str(error) for request in batch}
            state.done = start + len(batch)
            if evaluate and state.done % spacing == 0 and state.done < len(requests):
                state.timeline.append({"edits": state.done, **self._score(None)[1]})
            state.token_budget = self.hparams.token_budget
            if saver:
                with self._stage("checkpoints"):
                    saver.save(state)
        return ""

    def _checkpoint(self, path: Path, requests: list[Request]) -> Checkpoint:
        """A run that began in plain text goes on so, as 0.2.0's did unless told otherwise."""
        hparams, now = self.hparams, self.hparams.to_dict()
        began = EditFile.read(path).record.run or {} if path.exists() else {}
        if now["use_chat_template"] is None and began.get("use_chat_template") is False:
            automatic = (name for name in _AUTOMATIC if name in now and now[name] is None)
            hparams.update(**{name: began.get(name) for name in automatic})
        settings = {k: v for k, v in hparams.to_dict().items() if k != "undo_damage"}
        return Checkpoint(path, self.model, requests, settings)

    def _apply(self, requests: Sequence[Request]) -> None:
        # The report checks every earlier edit, once.
        with self._stage("edit"):
            apply_to_model(self.model, self.tokenizer, requests, self.hparams, recheck=False)

    def _settle(self, state: Progress, earlier: int) -> list[int]:
        """Check the run's edits again, as a later batch may have spoilt an earlier one.

        Returns the positions of those that a later case superseded. A mere repeat does not.
        """
        with self._stage("edit"), self.workspace() as work:
            held = {edit.id: edit.request for edit in work.ledger.held_edits()}
            asked = {(request.prompt, request.target) for request in held.values()}
            standing, superseded = [], []
            for edit in work.ledger.log.made[earlier:]:
                if (edit.request.prompt, edit.request.target) in asked:
                    standing.append(held.get(edit.id, edit.request))
                else:
                    superseded.append(edit.request.position)
            failed = halving(work.network, lambda: self.hparams.failures(work, standing))
        state.failed = [request.position for request in failed]
        return superseded

    def _unedited(self, cases: CaseSet) -> Scores:
        ledger, hparams = Ledger.of(self.model), self.hparams
        options = (
            hparams.prompts_are_turns(self.tokenizer),
            hparams.seed,
            str(astuple(self.scorer)),
        )
        key = (values_of(ledger.unedited_weights), tuple(cases), options)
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
        self,
        cases: CaseSet,
        state: Progress | None,
        before: Scores | None,
        after: Scores | None,
        earlier: int,
        superseded: Sequence[int] = (),
    ) -> Report:
        statuses = dict.fromkeys(cases.cases, "edited" if state else "scored")
        collided, refused = (set(state.collided), state.refused) if state else (set(), {})
        statuses |= dict.fromkeys([*(state.failed if state else ()), *refused], "failed")
        statuses |= dict.fromkeys(superseded, "superseded")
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
        entries = case_entries(cases, statuses, collided, unedited, after[0] if after else ())
        for entry in entries:
            if entry["position"] in refused:
                entry["reason"] = refused[entry["position"]]
        rise = _perplexity_rise(summary["before"], summary["after"])
        notes = list(self._edit_notes(edited=state is not None, damage=rise))
        if refused:
            notes.append(f"{len(refused)} edits could not be made; {next(iter(refused.values()))}.")
        return self._new_report(
            method_name(self.hparams) if state else None,
            earlier,
            summary=summary,
            cases=entries,
            statistics=shelf and {"mom2_dataset": shelf.dataset, "mom2_n_samples": shelf.size},
            timeline=timeline,
            notes=notes,
        )


def _perplexity_rise(before: dict[str, float], after: dict[str, float]) -> str:
    """On the text that is scored, which may be the user's own."""
    if "perplexity" not in after:
        return ""
    return Damage(after["perplexity"], 0).past_limit(Damage(before["perplexity"], 0))
