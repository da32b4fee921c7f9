"""Editing, scoring and saving in a few lines."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .data.cases import RelationCase
from .data.datasets import Cases, CaseSet, read_cases
from .data.errors import InputError
from .data.files import PROSE, PathLike, read_paragraphs
from .engine.export import load_edit, save_edit
from .engine.ledger import Batch, Ledger, Recording
from .engine.loading import load_model
from .engine.memory import PeakMemory
from .engine.progress import progress
from .engine.workspace import Workspace
from .methods.apply import apply_to_model, check_fits, failures
from .methods.hparams import HyperParams
from .methods.table import hparams_for, load_hparams, method_name
from .metrics.perplexity import perplexity
from .metrics.relation import Observation, observe, questions_of, summarise
from .report.folder import result_folder
from .report.report import Report, case_entries

log = logging.getLogger(__name__)

DEFAULT_METHOD = "relink"

Scores = tuple[list[Observation], dict[str, float]]


class RelationEditor:
    """A model, a method, and the edits made so far.

    `model` is a name, a folder, or a loaded model together with `tokenizer`. `hparams` is a YAML
    or a settings object; without it, the model's shipped YAML or the defaults are used. Further
    keywords override single settings.
    """

    def __init__(
        self,
        model: PathLike | PreTrainedModel,
        method: str | None = None,
        hparams: PathLike | HyperParams | None = None,
        *,
        tokenizer: PreTrainedTokenizerBase | None = None,
        perplexity_text: PathLike = PROSE,
        **settings: Any,
    ) -> None:
        loaded = isinstance(model, PreTrainedModel)
        name = model.config._name_or_path if loaded else str(model)  # type: ignore[union-attr]
        if isinstance(hparams, HyperParams):
            self.hparams = deepcopy(hparams)
        elif hparams and not method:
            self.hparams = load_hparams(hparams)
        else:
            self.hparams = hparams_for(method or DEFAULT_METHOD, name, hparams)
        self.hparams.update(**{**settings, "model_name": name})
        self._paragraphs = read_paragraphs(perplexity_text)
        self._seconds: dict[str, float] = {}
        self.report: Report | None = None
        #: The unedited model's scores on the latest cases, which need not be taken again.
        self.unedited_scores: dict[object, Scores] = {}

        if loaded and tokenizer is None:
            raise InputError("a loaded model needs its tokenizer")
        self.model: PreTrainedModel
        with self._stage("load"):
            placement = (self.hparams.device, self.hparams.model_parallel, self.hparams.fp16)
            self.model, self.tokenizer = (
                (model, tokenizer) if loaded else load_model(name, *placement)
            )

    def read(self, cases: Cases, **options: Any) -> CaseSet:
        """Read cases, and check that they fit the model. The options are `read_cases`'s."""
        _, prompter = self.hparams.open(self.model, self.tokenizer)

        def check(case: RelationCase) -> None:
            check_fits(prompter, case.request())
            for questions in questions_of(case).values():
                for question in questions:
                    prompter.encode(question.prompt, answer=question.answer)

        options.setdefault("batch_size", self.hparams.batch_size)
        return read_cases(cases, check=check, **options)

    def prepare(self) -> None:
        """Find or compute the statistics now. `edit` would do so itself."""
        with self._stage("statistics"), self.workspace() as work:
            self.hparams.prepare(work)

    def edit(self, cases: Cases, evaluate: bool = True, **options: Any) -> Report:
        """Make the edits in batches and keep them. Scores are taken after the last batch."""
        found, size = self.read(cases, **options), self.hparams.batch_size
        requests = found.requests()
        self.prepare()
        collided: set[int] = set()
        log.info("Making %d edits with %s", len(requests), method_name(self.hparams))
        with self._stage("edit"), PeakMemory() as peak:
            for start in progress(range(0, len(requests), size), "Batches"):
                batch = requests[start : start + size]
                apply_to_model(self.model, self.tokenizer, batch, self.hparams)
                latest = Ledger.of(self.model).batches[-1]
                collided.update(latest.collided)
            failed = set(latest.failed)
            if len(requests) > size:
                # A later batch may have spoilt an earlier one.
                with self.workspace() as work:
                    failed = {r.position for r in failures(work, requests, self.hparams.forgets)}
        statuses = {
            position: "failed" if position in failed else "edited" for position in found.cases
        }
        report = self._report(found, method_name(self.hparams), statuses, collided, evaluate)
        report.peak_memory_bytes = peak.bytes
        return report

    def evaluate(self, cases: Cases, **options: Any) -> Report:
        """Score the unedited model and, if it has edits, the model as it is."""
        found = self.read(cases, **{**options, "batch_size": 1})
        return self._report(found, None, dict.fromkeys(found.cases, "scored"), set(), True)

    def undo(self) -> None:
        """Take back every edit."""
        Ledger.of(self.model).undo()
        self.report = None

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the edits and the latest report."""
        with result_folder(Path(folder), overwrite) as scratch:
            save_edit(self.model, self.tokenizer, scratch)
            if self.report:
                self.report.save(scratch)

    def load(self, folder: PathLike) -> None:
        """Apply the edits that `save` wrote."""
        load_edit(self.model, Path(folder))

    def _report(
        self,
        cases: CaseSet,
        method: str | None,
        statuses: dict[int, str],
        collided: set[int],
        evaluate: bool,
    ) -> Report:
        ledger = Ledger.of(self.model)
        summary: dict[str, dict[str, float]] = {"before": {}, "after": {}}
        before: Sequence[Observation] = ()
        after: Sequence[Observation] = ()
        if evaluate:
            log.info("Scoring %d cases", len(cases))
            with self._stage("score"):
                key = (ledger.fingerprint, tuple(cases), self.hparams.use_chat_template)
                if key not in self.unedited_scores:
                    with ledger.unedited():
                        self.unedited_scores = {key: self._score(cases)}
                before, summary["before"] = self.unedited_scores[key]
                if ledger.batches:
                    after, summary["after"] = self._score(cases, before)
        summary["counts"] = {
            "cases": len(cases) + len(cases.skipped),
            **Counter(statuses.values()),
            "skipped": len(cases.skipped),
            "collided": len(collided),
        }
        shelf = ledger.constants.get("shelf") if method else None
        self.report = Report(
            method=method,
            model=self.hparams.model_name,
            seed=self.hparams.seed,
            summary=summary,
            cases=case_entries(cases, statuses, collided, before, after),
            settings=self.hparams.to_dict(),
            seconds=self._seconds,
            statistics=shelf and {"mom2_dataset": shelf.dataset, "mom2_n_samples": shelf.size},
        )
        self._seconds = {}
        return self.report

    def _score(self, cases: CaseSet, unedited: Sequence[Observation] = ()) -> Scores:
        network, prompter = self.hparams.open(self.model, self.tokenizer)
        with network.frozen():
            seen = observe(network, prompter, list(cases))
            fluency = perplexity(network, prompter, self._paragraphs)
        return seen, {**summarise(seen, unedited or seen), "perplexity": fluency}

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """The engine's view of the model, for work that changes no weights."""
        network, prompter = self.hparams.open(self.model, self.tokenizer)
        with network.frozen():
            yield Workspace(network, prompter, Recording(Ledger.of(self.model), Batch()))

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] = time.perf_counter() - start
