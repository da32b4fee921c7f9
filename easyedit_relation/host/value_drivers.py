"""MEMIT, AlphaEdit and ROME. They optimise a value for each request; FE interpolates two."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from ..data.errors import InputError
from ..data.requests import Request
from ..data.text import find_subject
from ..engine.hooks import swapped
from ..engine.prompter import Prompter
from ..engine.statistics import Shelf
from ..engine.tree import Tokens
from ..engine.workspace import Workspace
from ..methods import stock
from ..methods.locate import PREFIXES, essence_of
from ..methods.prefixes import fitting, of_lengths
from .access import need
from .driver import Driver

if TYPE_CHECKING:
    from .editors import HostEditorHyperParams

#: The host wants these settings even where it reads no statistics.
_NO_SHELF = Shelf(Path(os.devnull), "", "", 0)


class ValueDriver(Driver):
    #: The host's function that returns the value, or something linear in it.
    optimiser: ClassVar[str] = "compute_z"
    #: The batch that is being edited.
    requests: Sequence[Request] = ()

    @staticmethod
    def check(prompter: Prompter, request: Request) -> None:
        essence_of(prompter, request)
        _record(request)

    @property
    def reads_statistics(self) -> bool:
        return True

    def native(self, **overrides: Any) -> Any:
        """The host is pointed at the same statistics as our methods use."""
        shelf = self.shelf() if self.reads_statistics else _NO_SHELF
        return super().native(
            stats_dir=str(shelf.stats_dir),
            mom2_dataset=shelf.dataset,
            mom2_n_samples=shelf.size,
            mom2_dtype=shelf.dtype,
            P_loc=os.devnull,
            **overrides,
        )

    def shelf(self) -> Shelf:
        statistics = self.hparams.statistics(self.work)
        # Reading them checks their width, which the host would not.
        statistics.spectra(self.layers)
        return statistics.shelf(self.layers)

    def run(self, requests: Sequence[Request], patches: ExitStack) -> None:
        native, self.requests = self.native(), requests
        self.install(native, patches)
        self._swap(patches, self.optimiser, _blending(getattr(self.main, self.optimiser)))
        self.edit(list(map(_record, requests)), native, patches)

    def install(self, native: Any, patches: ExitStack) -> None:
        """Replace what the host keeps in globals, which outlive the model and any undo."""
        if self.reads_statistics:
            patches.enter_context(swapped(self.model.config, "_name_or_path", self.shelf().model))
        self._swap(patches, "COV_CACHE", {})
        self._swap(patches, "CONTEXT_TEMPLATES_CACHE", self.contexts(native))

    def edit(self, records: list[dict[str, Any]], native: Any, patches: ExitStack) -> None:
        self.apply(records, native)

    def contexts(self, native: Any) -> list[Any]:
        """Our prefixes, because the host's own are garbled on GPT-2 and Qwen."""
        templates = self.templates(self.work.prefixes(PREFIXES, self.hparams.seed))
        return [["{}"], templates] if templates else [["{}"]]

    def templates(self, prefixes: Sequence[str]) -> list[str]:
        """Templates of the prefixes that every request of the batch leaves room for."""
        prefixes = [prefix.replace("{", " ").replace("}", " ") for prefix in prefixes]
        for request in self.requests:
            prefixes = fitting(self.work.prompter, request, prefixes)
        return [prefix + "{}" for prefix in prefixes if prefix]

    def _swap(self, patches: ExitStack, name: str, value: object) -> None:
        vars(self.main).setdefault(name, None)
        patches.enter_context(swapped(self.main, name, value))


class MEMITDriver(ValueDriver):
    hparams_class = "models.memit:MEMITHyperParams"
    main_module = "models.memit.memit_main"
    stock_keys = stock.MEMIT


class AlphaEditDriver(ValueDriver):
    hparams_class = "models.alphaedit:AlphaEditHyperParams"
    main_module = "models.alphaedit.AlphaEdit_main"
    stock_keys = stock.ALPHAEDIT

    def install(self, native: Any, patches: ExitStack) -> None:
        super().install(native, patches)
        spectra = self.hparams.statistics(self.work).spectra(self.layers).values()
        identity = torch.eye(self.work.network.key_size)
        spaces = (spectrum.null_space(native.nullspace_threshold) for spectrum in spectra)
        projectors = torch.stack([space.project(identity) for space in spaces])
        state = {"P": projectors, "cache_c": torch.zeros_like(projectors)}
        for name, value in {**state, "P_loaded": True, "cache_c_new": True}.items():
            self._swap(patches, name, value)

    def edit(self, records: list[dict[str, Any]], native: Any, patches: ExitStack) -> None:
        """The key history comes from the model's ledger, and goes back to it."""
        work, compute_keys = self.work, self.main.compute_ks
        encoded = (work.prompter.encode(record["text"], record["subject"]) for record in records)
        labels: list[Tokens] = [tokens.up_to(native.fact_token) for tokens in encoded]
        for gram, name in zip(self.main.cache_c, self.modules(), strict=True):
            if history := work.ledger.histories[name].without(set(labels)):
                gram += history.matrix().T @ history.matrix()

        def remembering(*args: Any) -> Tensor:
            keys = compute_keys(*args)
            work.recording.protect(work.network.projection(args[4]), labels, keys.float())
            return keys

        self._swap(patches, "compute_ks", remembering)
        self.apply(records, native)


class ROMEDriver(ValueDriver):
    hparams_class = "models.rome:ROMEHyperParams"
    main_module = "models.rome.rome_main"
    departures: ClassVar = {
        "clamp_norm_factor": 4,
        "context_template_length_params": [[10, PREFIXES]],
    }
    optimiser = "compute_v"
    stock_keys: ClassVar = {**stock.EVERY_METHOD, "mom2_adjustment": bool}

    def __init__(self, work: Workspace, hparams: "HostEditorHyperParams") -> None:
        super().__init__(work, hparams)
        self.layers = hparams.layers or self.layers[-1:]

    @property
    def reads_statistics(self) -> bool:
        return self.hparams.extra.get("mom2_adjustment", True)

    def contexts(self, native: Any) -> list[Any]:
        prefixes = of_lengths(self.work, native.context_template_length_params, self.hparams.seed)
        return ["{}", *self.templates(prefixes)]

    def edit(self, records: list[dict[str, Any]], native: Any, patches: ExitStack) -> None:
        patches.enter_context(swapped(need("models.rome.compute_u"), "inv_mom2_cache", {}))
        # ROME reads only the first request of a call.
        for record in records:
            self.apply([record], native)


def _record(request: Request) -> dict[str, Any]:
    """A request with its subject as the one placeholder, which the host then fills."""
    start, end = find_subject(request.prompt, request.subject)
    before, subject, after = request.prompt[:start], request.prompt[start:end], request.prompt[end:]
    if subject in before + after or {"{", "}"} & set(request.prompt + request.target):
        raise InputError("EasyEdit's editors take no braces, and the subject only once")
    return {
        "prompt": f"{before}{{}}{after}",
        "text": request.prompt,
        "subject": subject,
        "target_new": request.target,
        "answers": request.answers,
    }


def _blending(optimise: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def blended(model: Any, tok: Any, record: dict[str, Any], *args: Any) -> Tensor:
        values = [
            weight * optimise(model, tok, {**record, "target_new": f" {answer}"}, *args)
            for answer, weight in record["answers"]
        ]
        return torch.stack(values).sum(0).detach()

    return blended
