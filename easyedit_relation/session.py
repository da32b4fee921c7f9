"""What editing and unlearning share: a model, a method, and the changes made so far."""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from .data.errors import DamageError, InputError, unknown_name
from .data.files import PathLike
from .data.settings import yaml_path
from .engine.export import dtype_name, inherit_edits, load_edit, save_edit
from .engine.ledger import Batch, Ledger, Recording, values_of
from .engine.loading import load_model, resolve_device
from .engine.memory import halving
from .engine.network import Network
from .engine.prompter import Prompter
from .engine.source import absolute_name
from .engine.workspace import Workspace
from .engine.wrappers import check_bare
from .methods.hparams import HyperParams
from .methods.recheck import recheck
from .methods.table import HOST_PREFIX, hparams_for, load_hparams, method_name, parse_method
from .metrics.damage import DAMAGED, DamageWatch
from .metrics.scorer import Scorer
from .report.earlier import add_earlier_edits
from .report.folder import recover, result_folder
from .report.report import Report

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_STALE = "The model was cast or edited after these scores were taken; evaluate it again."


class Session:
    """`model` is a name, a folder, or a loaded model together with `tokenizer`.

    `hparams` is a YAML or a settings object; without it, the model's shipped YAML or the defaults
    are used. Further keywords override single settings, or are options of the scorer.
    """

    default_method: ClassVar[str]
    unlearns: ClassVar[bool] = False
    #: Options of the scorer that this kind of session never reads.
    unused_options: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        model: PathLike | PreTrainedModel,
        method: str | None = None,
        hparams: PathLike | HyperParams | None = None,
        *,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(model, str | os.PathLike):
            name, loaded = os.fspath(model), None
        else:
            check_bare(model)
            name, loaded = model.config._name_or_path, model
        if tokenizer is None and loaded is not None:
            raise InputError("a loaded model needs its tokenizer")
        if not isinstance(tokenizer, PreTrainedTokenizerBase | None):
            raise InputError(f"tokenizer: got a {type(tokenizer).__name__}; pass a loaded one")

        self.hparams = self._hparams_from(method, hparams, name)
        self._check_settings(settings)
        self.scorer = Scorer.take_from(settings)
        self.hparams.update(**settings, model_name=name)
        self.report: Report | None = None
        #: The unedited model's scores on the latest cases, which need not be taken again.
        self.unedited_scores: dict[object, Any] = {}
        #: The files and folders that have been read, which `save` never replaces.
        self.inputs: set[Path] = set()
        self._keywords, self._source = set(settings), absolute_name(name)
        self._seconds: dict[str, float] = {}
        self._scored = ""
        self._note_inputs(name, yaml_path(hparams) if isinstance(hparams, str | Path) else None)

        self.model: PreTrainedModel
        self.tokenizer: PreTrainedTokenizerBase
        with self._stage("load"):
            if loaded is None:
                placement = (self.hparams.device, self.hparams.model_parallel, self.hparams.fp16)
                loaded, own = load_model(name, *placement)
                tokenizer = own if tokenizer is None else tokenizer
            else:
                self._check_placement(loaded)
            self.model, self.tokenizer = loaded, tokenizer
            inherit_edits(self.model, Path(self._source))

    @property
    def has_edits(self) -> bool:
        """Whether there is anything to save or to undo."""
        return bool(Ledger.of(self.model).batches)

    def undo(self) -> None:
        """Take back every edit that was made or loaded."""
        check_bare(self.model)
        ledger = Ledger.intact(self.model, wholly=True)
        ledger.undo()
        self.report = None
        if kept := ledger.held_edits():
            log.warning("%d edits were in the model when it was opened, and they stay", len(kept))

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the edits and the latest report."""
        check_bare(self.model)
        weights, report = Ledger.intact(self.model).weights, self.report
        self._note_inputs()
        with result_folder(Path(folder), overwrite, inputs=self.inputs) as scratch:
            with self._stage("export"):
                save_edit(self.model, self.tokenizer, scratch, self._source)
            if report:
                if values_of(weights) != self._scored and _STALE not in report.notes:
                    log.warning(_STALE)
                    report.notes.append(_STALE)
                report.seconds["export"] = self._seconds.pop("export")
                report.write(scratch)

    def load(self, folder: PathLike) -> None:
        """Apply the edits that `save` wrote, or those in the file of an unfinished run."""
        self.hparams.open(self.model, self.tokenizer)
        recover(Path(folder))
        load_edit(self.model, Path(folder), self._source)
        self.report = None

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        """The engine's view of the model, for work that changes no weights."""
        network, prompter = self.hparams.open(self.model, self.tokenizer)
        with network.frozen():
            yield Workspace(network, prompter, Recording(Ledger.of(self.model), Batch()))

    def _watch(self) -> DamageWatch | None:
        """What a run's batches are held to: the unedited model, unless the damage is done."""
        if not self.hparams.undo_damage:
            return None
        if not self._past_limit():
            return self._checking(DamageWatch.since_unedited)
        return self._checking(DamageWatch)

    @contextmanager
    def _undone_if_damaging(self, watch: DamageWatch | None, batch: str) -> Iterator[None]:
        with Ledger.of(self.model).undone_if_refused() if watch else nullcontext():
            yield
            if watch and (cause := self._checking(watch.past_limit)):
                raise DamageError(
                    f"{batch} was undone, because it damaged the model: {cause}. "
                    "To keep such a batch, set undo_damage to false"
                )

    def _past_limit(self) -> str:
        """How the model's edits have taken it past the limit of the damage check, if they have."""
        if not self.has_edits:
            return ""
        return self._checking(self._checking(DamageWatch.since_unedited).past_limit)

    def _checking(self, check: Callable[[Network, Prompter], Result]) -> Result:
        network, prompter = self.hparams.open(self.model, self.tokenizer)
        with self._stage("damage check"), network.frozen():
            return halving(network, lambda: check(network, prompter))

    def _hparams_from(self, method: str | None, given: object, model_name: str) -> HyperParams:
        if isinstance(given, HyperParams):
            hparams = deepcopy(given)
            if method and not _picks(method, given):
                raise InputError(f"hparams sets up {method_name(given)}, but method is {method}")
        elif given is not None and not isinstance(given, str | os.PathLike):
            raise InputError(
                f"hparams: got a {type(given).__name__}; pass a YAML's path, or settings of this "
                "package such as hparams_for returns, or give single settings as keywords"
            )
        elif given and not method:
            hparams = load_hparams(given)
        else:
            hparams = hparams_for(method or self.default_method, model_name, given)
        if hparams.unlearns != self.unlearns:
            job, command = ("unlearns", "unlearn") if hparams.unlearns else ("edits", "edit")
            raise InputError(f"{method_name(hparams)} {job}; it is a method of `{command}`")
        return hparams

    def _check_settings(self, settings: dict[str, Any]) -> None:
        if "model_name" in settings:
            raise InputError("model_name: the model is the first argument")
        for name in filter(settings.get, self.unused_options):
            raise InputError(f"{name}: {type(self).__name__} has no use for this option")
        options = [option.name for option in fields(Scorer)]
        known = {*options, *self.hparams.settable(), *self.hparams.removed}
        for name in settings.keys() - known:
            raise unknown_name("setting", name, [*options, *self.hparams.settable()])

    def _check_placement(self, model: PreTrainedModel) -> None:
        """These keywords say how to load a model, so a loaded one must already agree with them."""
        hparams, given = self.hparams, self._keywords
        if "device" in given:
            wanted, own = resolve_device(hparams.device), model.device
            if wanted.type != own.type or wanted.index not in (None, own.index or 0):
                raise InputError(f"device: the model is on {own}; call model.to({str(wanted)!r})")
        if "fp16" in given and hparams.fp16 != (model.dtype == torch.float16):
            raise InputError(f"fp16: the model is in {dtype_name(model)}; cast it yourself")
        if "model_parallel" in given and hparams.model_parallel:
            raise InputError("model_parallel: the model is loaded; give it a device_map yourself")

    def _note_inputs(self, *sources: object) -> None:
        """Remember those of the sources, settings and options that name a file or a folder."""
        settings = self.hparams.to_dict()
        named = [settings.get(name) for name in ("mom2_dataset", "retain", "stats_dir")]
        options = (self.scorer.perplexity_text, self.scorer.judge, self.scorer.references)
        self.inputs |= {
            Path(source).absolute()
            for source in (*sources, *named, *options)
            if isinstance(source, str | os.PathLike) and source
        }

    def _edit_notes(self, edited: bool = True, damage: str = "") -> Iterator[str]:
        """Whether a run was for chat, and any damage: the check's, or else what scoring found."""
        hparams, tokenizer = self.hparams, self.tokenizer
        if damage := (self._past_limit() if edited else "") or damage:
            yield f"{DAMAGED}: {damage}."
        if not (edited and tokenizer.chat_template):
            return
        if hparams.prompts_are_turns(tokenizer):
            yield "The model was edited for chat, with each prompt as the user's turn."
        elif hparams.edits_for_chat(tokenizer):
            yield "The model was edited for chat, and on each prompt as it is written."
        else:
            cause = (
                "EasyEdit's editors take no chat template"
                if method_name(hparams).startswith(HOST_PREFIX)
                else "use_chat_template is false"
            )
            yield f"This is a chat model, but it was edited on plain text only: {cause}."

    def _new_report(self, method: str | None, earlier: int, **parts: Any) -> Report:
        """A report that also covers what stands of the model's first `earlier` edits."""
        hparams, ledger = self.hparams, Ledger.of(self.model)
        edits, statuses = [edit for edit in ledger.held_edits() if edit.id <= earlier], {}
        if edits:
            with self._stage("recheck"), self.workspace() as work:
                statuses = halving(work.network, lambda: recheck(work, edits))
        seconds, self._seconds, self._scored = self._seconds, {}, values_of(ledger.weights)
        self.report = Report(
            method,
            hparams.model_name,
            hparams.seed,
            settings=hparams.to_dict(),
            seconds=seconds,
            dtype=dtype_name(self.model),
            group_members=self.scorer.abilities.group_members,
            **parts,
        )
        add_earlier_edits(self.report, ledger, edits, statuses)
        if broken := self.report.broken:
            log.warning("%d of %d earlier edits no longer hold", len(broken), len(edits))
        return self.report

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - start


def check_keywords(given: Collection[str], valid: Collection[str], hparams: HyperParams) -> None:
    """Refuse a call's unknown keywords. Settings among them are pointed to the constructor."""
    for name in sorted(set(given) - set(valid)):
        if name in (*hparams.settable(), *(option.name for option in fields(Scorer))):
            raise InputError(f"{name}: give it beside the model, and not to this call")
        raise unknown_name("keyword", name, valid)


def _picks(method: str, hparams: HyperParams) -> bool:
    editor, with_fe = parse_method(method_name(hparams))
    return with_fe if method.casefold() == "fe" else parse_method(method) == (editor, with_fe)
