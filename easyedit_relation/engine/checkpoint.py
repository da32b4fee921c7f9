"""The state of a run after its last whole batch, in one file that is replaced atomically."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from transformers import PreTrainedModel

from ..data.errors import InputError
from ..data.requests import Request, naming
from ..data.scratch import replacing
from .digests import fingerprint
from .edit_file import EditFile, write_edit_file
from .edit_log import Edit
from .export import apply_batch
from .ledger import Ledger

#: Settings that say where the model is, and not what is done to it.
_PLACEMENT = ("device", "model_name", "stats_dir", "token_budget", "distributed")
_VERSION_1_FIELDS = "prompt subject target old_prompt replacement position context forgets blend"


@dataclass
class Progress:
    done: int = 0
    #: The positions that failed in the latest batch, and that collided in any.
    failed: list[int] = field(default_factory=list)
    collided: list[int] = field(default_factory=list)
    #: Why the method could not make the edit at each of some positions.
    refused: dict[int, str] = field(default_factory=dict)
    timeline: list[dict[str, float]] = field(default_factory=list)
    #: The size of a pass, which decides how sums are rounded.
    token_budget: int | None = None


class Checkpoint:
    def __init__(
        self,
        path: Path,
        model: PreTrainedModel,
        requests: Sequence[Request],
        settings: dict[str, Any],
    ) -> None:
        self._path, self._model, self._requests = path, model, list(requests)
        self._ledger = Ledger.of(model)
        # Without defaults, so that a field that a later release adds changes nothing.
        cases = TypeAdapter(list[Request]).dump_json(self._requests, exclude_defaults=True)
        self._run = {
            "cases": hashlib.sha256(cases).hexdigest(),
            "earlier edits": fingerprint(model, ()) if self._ledger.batches else "",
            "dtype": str(model.dtype),
            **{n: to_jsonable_python(v) for n, v in settings.items() if n not in _PLACEMENT},
        }

    def save(self, progress: Progress) -> None:
        with replacing(self._path) as scratch:
            write_edit_file(self._ledger, scratch, run=self._run, progress=asdict(progress))

    def restore(self, edits: Sequence[Edit]) -> Progress | None:
        """Bring the model to the saved state, if there is one.

        `edits` are the run's requests as the log keeps them, which version 1 did not store.
        """
        if not self._path.exists():
            return None
        stored, ledger = EditFile.read(self._path), self._ledger
        self._check(stored)
        with naming(self._path):
            progress = TypeAdapter(Progress).validate_python(stored.record.progress)
        batch = stored.batch()
        if stored.version == 1:
            made = [*ledger.log.made, *edits[: progress.done]]
            batch = replace(batch, edits=made, unrecorded=ledger.unrecorded)
        ledger.undo()
        apply_batch(ledger, batch)
        return progress

    def _check(self, stored: EditFile) -> None:
        with self._ledger.unedited():
            if not stored.was_made_on(self._model, self._ledger.base):
                name = self._model.config._name_or_path
                raise InputError(f"{self._path}: made on another base model than {name}")
        if (recorded := stored.record.run) is None:
            raise InputError(f"{self._path}: a saved edit, not the state of a run")
        run = self._run | (
            {"cases": _version_1_digest(self._requests)} if stored.version == 1 else {}
        )
        # Releases add and drop settings, so only those that both know are compared.
        if changed := [name for name, value in run.items() if recorded.get(name, value) != value]:
            raise InputError(
                f"{self._path}: the interrupted run differs in {', '.join(changed[:5])}; "
                "give it the same cases and settings, or start afresh"
            )


def _version_1_digest(requests: Sequence[Request]) -> str:
    """Of the requests as Python printed them at the time."""

    def printed(request: Request) -> str:
        values = (f"{name}={getattr(request, name)!r}" for name in _VERSION_1_FIELDS.split())
        return f"Request({', '.join(values)})"

    return hashlib.sha256(f"[{', '.join(map(printed, requests))}]".encode()).hexdigest()
