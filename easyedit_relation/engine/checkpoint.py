"""The state of a run after its last whole batch, in one file that is replaced atomically."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel

from ..data.errors import InputError
from ..data.files import replacing
from ..data.requests import Request
from .export import apply_state, read_state, save_state
from .ledger import Ledger

#: Settings that say where the model is, and not what is done to it.
_PLACEMENT = ("device", "model_name", "stats_dir", "token_budget", "distributed")


@dataclass
class Progress:
    done: int = 0
    #: The positions that failed in the latest batch, and that collided in any.
    failed: list[int] = field(default_factory=list)
    collided: list[int] = field(default_factory=list)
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
        self._path, self._model = path, model
        ledger = Ledger.of(model)
        self._run = {
            "cases": hashlib.sha256(repr(requests).encode()).hexdigest(),
            "earlier edits": ledger.batches[-1].checksum if ledger.batches else "",
            "dtype": str(model.dtype),
            **{name: value for name, value in settings.items() if name not in _PLACEMENT},
        }

    def save(self, progress: Progress) -> None:
        with replacing(self._path) as scratch:
            save_state(
                Ledger.of(self._model), scratch, {"run": self._run, "progress": asdict(progress)}
            )

    def restore(self) -> Progress | None:
        """Bring the model to the saved state, if there is one."""
        if not self._path.exists():
            return None
        tensors, record = read_state(self._model, self._path)
        if "run" not in record:
            raise InputError(f"{self._path}: a saved edit, not the state of a run")
        if changed := [
            name for name, value in self._run.items() if record["run"].get(name) != value
        ]:
            raise InputError(
                f"{self._path}: the interrupted run differs in {', '.join(changed[:5])}; "
                "give it the same cases and settings, or start afresh"
            )
        Ledger.of(self._model).undo()
        apply_state(self._model, tensors, record)
        return Progress(**record["progress"])
