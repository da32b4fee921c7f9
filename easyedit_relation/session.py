"""What editing and unlearning share: a model, a method, and the changes made so far."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .data.errors import InputError
from .data.files import PathLike
from .engine.export import load_edit, save_edit
from .engine.ledger import Batch, Ledger, Recording
from .engine.loading import load_model
from .engine.workspace import Workspace
from .methods.hparams import HyperParams
from .methods.table import hparams_for, load_hparams, method_name
from .metrics.scorer import Scorer
from .report.folder import result_folder
from .report.report import Report


class Session:
    """`model` is a name, a folder, or a loaded model together with `tokenizer`.

    `hparams` is a YAML or a settings object; without it, the model's shipped YAML or the defaults
    are used. Further keywords override single settings, or are options of the scorer.
    """

    default_method: ClassVar[str]
    unlearns: ClassVar[bool] = False

    def __init__(
        self,
        model: PathLike | PreTrainedModel,
        method: str | None = None,
        hparams: PathLike | HyperParams | None = None,
        *,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **settings: Any,
    ) -> None:
        loaded = isinstance(model, PreTrainedModel)
        name = model.config._name_or_path if loaded else str(model)  # type: ignore[union-attr]
        if isinstance(hparams, HyperParams):
            self.hparams = deepcopy(hparams)
        elif hparams and not method:
            self.hparams = load_hparams(hparams)
        else:
            self.hparams = hparams_for(method or self.default_method, name, hparams)
        if self.hparams.unlearns != self.unlearns:
            job, command = ("unlearns", "unlearn") if self.hparams.unlearns else ("edits", "edit")
            raise InputError(f"{method_name(self.hparams)} {job}; it is a method of `{command}`")
        self.scorer = Scorer.take_from(settings)
        self.hparams.update(**{**settings, "model_name": name})
        self._seconds: dict[str, float] = {}
        self.report: Report | None = None
        #: The unedited model's scores on the latest cases, which need not be taken again.
        self.unedited_scores: dict[object, Any] = {}

        if loaded and tokenizer is None:
            raise InputError("a loaded model needs its tokenizer")
        self.model: PreTrainedModel
        with self._stage("load"):
            placement = (self.hparams.device, self.hparams.model_parallel, self.hparams.fp16)
            self.model, self.tokenizer = (
                (model, tokenizer) if loaded else load_model(name, *placement)
            )

    def undo(self) -> None:
        """Take back every edit."""
        Ledger.of(self.model).undo()
        self.report = None

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the edits and the latest report."""
        with result_folder(Path(folder), overwrite) as scratch:
            with self._stage("export"):
                save_edit(self.model, self.tokenizer, scratch)
            if self.report:
                self.report.seconds["export"] = self._seconds.pop("export")
                self.report.save(scratch)

    def load(self, folder: PathLike) -> None:
        """Apply the edits that `save` wrote."""
        load_edit(self.model, Path(folder))

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """The engine's view of the model, for work that changes no weights."""
        network, prompter = self.hparams.open(self.model, self.tokenizer)
        with network.frozen():
            yield Workspace(network, prompter, Recording(Ledger.of(self.model), Batch()))

    def _new_report(self, method: str | None, **parts: Any) -> Report:
        hparams, seconds, self._seconds = self.hparams, self._seconds, {}
        self.report = Report(
            method,
            hparams.model_name,
            hparams.seed,
            settings=hparams.to_dict(),
            seconds=seconds,
            **parts,
        )
        return self.report

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - start
