"""What has been done to a model. The ledger lives on the model, and follows its weights.

EasyEdit undoes an edit by copying old weights back, without telling anyone. So each batch
records a checksum, and the ledger drops the batches that the weights no longer show.
"""

import hashlib
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..data.requests import Request
from .delta import Update, WeightDelta, matrix_of
from .history import KeyHistory
from .hooks import swapped
from .tree import Tokens

_ATTRIBUTE = "_easyedit_relation_ledger"
_SAMPLES_PER_TENSOR = 4096
#: Each dense batch is as large as its matrices, so only so many can be undone one by one.
MAX_DENSE_BATCHES = 4


@dataclass
class Batch:
    """One batch of edits. Its tensors are on the CPU."""

    requests: Sequence[Request] = ()
    delta: WeightDelta = field(default_factory=WeightDelta)
    keys: dict[str, dict[Tokens, Tensor]] = field(default_factory=dict)
    #: The part of `delta` that the next batch should take back first.
    provisional: WeightDelta = field(default_factory=WeightDelta)
    #: What a method wants to know at its next batch, as JSON. A later entry replaces an earlier.
    notes: dict[str, Any] = field(default_factory=dict)
    #: The positions of the requests that did not take.
    failed: list[int] = field(default_factory=list)
    #: The positions of the requests whose key another one shares, with another target.
    collided: list[int] = field(default_factory=list)
    #: What the method has to say about its work, for the report.
    details: dict[str, Any] = field(default_factory=dict)
    checksum: str = ""

    def followed_by(self, later: "Batch") -> "Batch":
        """One batch that does what both did."""
        keys = {n: self.keys.get(n, {}) | later.keys.get(n, {}) for n in self.keys | later.keys}
        delta, notes = self.delta + later.delta, self.notes | later.notes
        return replace(later, delta=delta, keys=keys, notes=notes)


class Ledger:
    def __init__(self, model: nn.Module) -> None:
        self._model: Any = model
        #: Whether the original weights are in for a while, which must not pass for an undo.
        self._lent = False
        self._start_afresh()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_model": None}

    @classmethod
    def of(cls, model: nn.Module) -> "Ledger":
        if not hasattr(model, _ATTRIBUTE):
            object.__setattr__(model, _ATTRIBUTE, cls(model))
        ledger: Ledger = getattr(model, _ATTRIBUTE)
        # Weak, so that deleting a model frees it at once; set anew, so that a copy finds its own.
        ledger._model = weakref.proxy(model)
        if not ledger._lent:
            ledger._follow_weights()
        return ledger

    def _start_afresh(self) -> None:
        #: Names the unedited model. Loading it in bfloat16 or float32 gives the same name.
        self.fingerprint = _checksum(self._model, torch.bfloat16)
        #: Things worked out from the unedited model, which stay true whatever is edited.
        self.constants: dict[Any, Any] = {}
        self._unedited_checksum = _checksum(self._model)
        self._originals: dict[str, Tensor] = {}
        self._replay([])

    def _replay(self, batches: Sequence[Batch]) -> None:
        self.batches: list[Batch] = []
        self.delta = WeightDelta()
        self.notes: dict[str, Any] = {}
        self.histories: dict[str, KeyHistory] = defaultdict(KeyHistory)
        for batch in batches:
            self.delta += batch.delta
            self._enter(batch)

    def _enter(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.notes |= batch.notes
        for name, keys in batch.keys.items():
            self.histories[name] = self.histories[name].extended(keys)

    def _follow_weights(self) -> None:
        checksums = [self._unedited_checksum, *(batch.checksum for batch in self.batches)]
        current = _checksum(self._model)
        if current not in checksums:
            self._start_afresh()
        elif current != checksums[-1]:
            self._replay(self.batches[: checksums.index(current)])

    @contextmanager
    def recording(self, requests: Sequence[Request] = ()) -> Iterator["Recording"]:
        """A batch of edits that happens entirely or not at all."""
        recording, earlier = Recording(self, Batch(requests)), list(self.batches)
        try:
            yield recording
            recording.batch.checksum = _checksum(self._model)
            self._enter(recording.batch)
            while sum(not batch.delta.is_low_rank for batch in self.batches) > MAX_DENSE_BATCHES:
                self.batches[:2] = [self.batches[0].followed_by(self.batches[1])]
        except BaseException:
            self._load(recording.replaced)
            self._replay(earlier)
            raise

    @contextmanager
    def unedited(self) -> Iterator[None]:
        """Put the original weights back for a while."""
        edited = {name: self._weight(name).to("cpu", copy=True) for name in self.delta}
        try:
            self._load({name: self._originals[name] for name in edited})
            with swapped(self, "_lent", True):
                yield
        finally:
            self._load(edited)

    def undo(self) -> None:
        """Take back every edit, bit for bit."""
        self._load(self._originals)
        self._replay([])

    def original(self, name: str) -> Tensor:
        """A module's unedited matrix, as outputs by inputs."""
        matrix = matrix_of(self._model, name)
        if name not in self._originals:
            self._originals[name] = matrix.to("cpu", copy=True)
        return self._originals[name].to(matrix.device, torch.float32)

    def _weight(self, name: str) -> Tensor:
        return matrix_of(self._model, name)

    def _load(self, matrices: Mapping[str, Tensor]) -> None:
        for name, matrix in matrices.items():
            self._weight(name).copy_(matrix)


class Recording:
    """The batch being made. What is written shows in the model at once."""

    def __init__(self, ledger: Ledger, batch: Batch) -> None:
        self.ledger, self.batch = ledger, batch
        #: Each changed matrix as it was before this batch, on the CPU.
        self.replaced: dict[str, Tensor] = {}

    def write(self, name: str, update: Update) -> None:
        ledger, matrix = self.ledger, self.ledger._weight(name)
        change = {name: update.compact().to("cpu")}
        total = ledger.delta + change
        # From the original each time, so that a half-precision weight is rounded only once.
        edited = (ledger.original(name) + total[name].to(matrix.device).dense()).to(matrix.dtype)
        if not edited.isfinite().all():
            raise FloatingPointError(f"the update to {name} is not finite; the batch was undone")
        if name not in self.replaced:
            self.replaced[name] = matrix.to("cpu", copy=True)
        matrix.copy_(edited)
        ledger.delta = total
        self.batch.delta += change

    def protect(self, name: str, labels: Sequence[Tokens], keys: Tensor) -> None:
        """Have later batches leave these keys alone."""
        self.batch.keys.setdefault(name, {}).update(zip(labels, keys.cpu(), strict=True))


def _checksum(model: nn.Module, dtype: torch.dtype = torch.float32) -> str:
    """A digest of values spread evenly over every parameter."""
    digest = hashlib.sha256()
    for name, parameter in model.named_parameters():
        # An odd stride does not fall on the same few columns of every row.
        sample = parameter.detach().flatten()[:: parameter.numel() // _SAMPLES_PER_TENSOR | 1]
        digest.update(f"{name}{tuple(parameter.shape)}".encode())
        digest.update(sample.to(dtype).float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
