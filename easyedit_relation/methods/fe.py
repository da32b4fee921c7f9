"""FE, forgetting and editing: a relation edit becomes two edits that any editor makes together."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from transformers import PreTrainedTokenizerBase

from ..data.errors import InputError
from ..data.files import PROSE, read_text
from ..data.requests import Request, parse_request
from ..data.text import DONT_KNOW, Name
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.workspace import Workspace
from .apply import apply_to_model
from .hparams import Fraction, HyperParams
from .spaedit import SPaEditHyperParams

apply_fe_to_model = apply_to_model

ForgetTarget = Literal["interpolated", "idk", "random", "none"]


@dataclass(frozen=True)
class FETransformer:
    """Turns each relation request into a forget request and an edit request, in that order."""

    gamma: float = 0.6
    forget_target: ForgetTarget = "interpolated"
    idk_text: str = DONT_KNOW
    seed: int = 0

    def transform(self, requests: Iterable[Mapping[str, Any] | Request]) -> list[Request]:
        parsed = [parse_request(request, position) for position, request in enumerate(requests, 1)]
        # An old prompt that another request edits already has its successor.
        edited = {request.prompt for request in parsed}
        pairs = []
        for request in parsed:
            edit = replace(request, old_prompt=None, replacement=None, old_training_prompts=())
            if request.old_prompt and request.old_prompt not in edited:
                old = replace(
                    edit,
                    prompt=request.old_prompt,
                    training_prompts=request.old_training_prompts,
                    forgets=True,
                    context=(),
                )
                pairs += self._forget(old, request.replacement)
            pairs.append(edit)
        return pairs

    def _forget(self, old: Request, replacement: str | None) -> list[Request]:
        if replacement:
            return [replace(old, target=replacement)]
        old = replace(old, gone=True)
        match self.forget_target:
            case "interpolated":
                return [replace(old, blend=(self.idk_text, self.gamma))]
            case "idk":
                return [replace(old, target=self.idk_text)]
            case "random":
                words = sorted(set(re.findall(r"[a-z]{4,}", read_text(PROSE))) - {old.target})
                word = random.Random(f"{self.seed} {old.prompt}").choice(words)
                return [replace(old, target=word)]
            case "none":
                return []


@dataclass(kw_only=True, init=False)
class FEHyperParams(HyperParams):
    """FE's own settings. Every other setting is its editor's, and reads and writes through."""

    name = "FE"
    forgets = True

    alg_name: str = "FE"
    editor: HyperParams
    gamma: Fraction = 0.6
    forget_target: ForgetTarget = "interpolated"
    idk_text: Name = DONT_KNOW

    def __new__(cls, *_: Any, **__: Any) -> "FEHyperParams":
        return object.__new__(cls)

    def __init__(self, editor: HyperParams | None = None, **settings: Any) -> None:
        self.editor = deepcopy(editor) if editor else SPaEditHyperParams()
        self.update(**settings)

    def __getattribute__(self, name: str) -> Any:
        editor = object.__getattribute__(self, "__dict__").get("editor")
        if name not in _OWN and editor and name in editor.setting_names():
            return getattr(editor, name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "editor":
            vars(self)[name] = _as_editor(value)
        elif name in _OWN:
            super().__setattr__(name, value)
        elif name in self.editor.removed or name in self.editor.settable():
            setattr(self.editor, name, value)
        else:
            raise self._unknown(name, self.settable())

    def settable(self) -> list[str]:
        return [*_OWN, *self.editor.settable()]

    @classmethod
    def from_settings(cls, settings: dict[str, Any], folder: Path) -> "FEHyperParams":
        from .table import load_hparams

        settings = dict(settings)
        if (alg_name := str(settings.pop("alg_name", cls.name))).casefold() != "fe":
            raise InputError(f"alg_name is {alg_name!r}, but {cls.__name__} loads 'FE'")
        if not isinstance(editor := settings.pop("editor", None), str):
            raise InputError("editor: give the path of the base editor's YAML")
        path = (
            folder / editor if (folder / editor).exists() or not Path(editor).exists() else editor
        )
        return cls(editor=load_hparams(path, as_editor=True), **settings)

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in _OWN}
        return {**self.editor.to_dict(), **own, "editor": self.editor.alg_name}

    def edits_for_chat(self, tokenizer: PreTrainedTokenizerBase) -> bool:
        return self.editor.edits_for_chat(tokenizer)

    def check(self, prompter: Prompter, request: Request) -> None:
        for part in [request, *self._transformed([request])]:
            self.editor.check(prompter, part)

    def check_settings(self, network: Network) -> None:
        self.editor.check_settings(network)

    def prepare(self, work: Workspace) -> None:
        self.editor.prepare(work)

    def edit(self, work: Workspace, requests: Sequence[Request]) -> None:
        self.editor.edit(work, self._transformed(requests))

    def _transformed(self, requests: Sequence[Request]) -> list[Request]:
        transformer = FETransformer(self.gamma, self.forget_target, self.idk_text, self.seed)
        return transformer.transform(requests)


_OWN = ("alg_name", "editor", "gamma", "forget_target", "idk_text")


def _as_editor(editor: object) -> HyperParams:
    if not isinstance(editor, HyperParams):
        raise InputError("editor: give a method's settings; only FE's own YAML takes a path")
    if editor.forgets or editor.unlearns:
        raise InputError(f"{editor.name} forgets by itself, so FE cannot go on top of it")
    return editor
