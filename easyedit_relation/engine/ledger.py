"""What has been done to a model. The ledger lives on the model, and follows its weights.

EasyEdit undoes an edit by copying old weights back, and users cast models, without telling anyone.
So each batch records digests, and the ledger goes back to the batch that the weights show. If they
show none, they become the new unedited model, whose earlier edits can be checked but not undone.
"""

import hashlib
import logging
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from ..data.errors import InputError
from ..data.requests import Request
from .delta import Update, WeightDelta, as_stored, matrix_of, parameter_name
from .digests import CASTS, Digests, cast, digest, digests_of, fingerprint
from .edit_log import Edit, EditLog
from .history import KeyHistory
from .hooks import swapped
from .tree import Tokens

log = logging.getLogger(__name__)

_ATTRIBUTE = "_easyedit_relation_ledger"
#: Each dense batch is as large as its matrices, so only so many can be undone one by one.
MAX_DENSE_BATCHES = 4

#: Each parameter's digest, dtype and device.
Weights = dict[str, tuple[str, str, str]]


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
    #: What the batch adds to the model's log of edits.
    edits: Sequence[Edit] = ()
    #: Set if it came from a file that did not record every edit: the prompts known of those.
    unrecorded: list[str] | None = None
    #: The earlier edits that had taken, and did not hold when they were last checked.
    broken: list[Edit] = field(default_factory=list)
    #: The ids of the earlier edits that were checked again after this batch.
    rechecked: list[int] = field(default_factory=list)
    #: Of every parameter that this batch or an earlier one changed.
    digests: Digests = field(default_factory=dict)

    def followed_by(self, later: "Batch") -> "Batch":
        """One batch that does what both did."""
        keys = {n: self.keys.get(n, {}) | later.keys.get(n, {}) for n in self.keys | later.keys}
        return replace(
            later,
            delta=self.delta + later.delta,
            keys=keys,
            notes=self.notes | later.notes,
            edits=[*self.edits, *later.edits],
            unrecorded=self.unrecorded,
        )


class Ledger:
    #: The weights as they were last seen.
    weights: Weights

    def __init__(self, model: nn.Module) -> None:
        self._model: Any = model
        #: Whether the original weights are in for a while, which must not pass for an undo.
        self._lent = False
        #: Once a change from outside has cost the history of edits, a sentence that says so.
        self.loss = ""
        self._start_afresh(Batch())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_model": None}

    @classmethod
    def of(cls, model: nn.Module) -> "Ledger":
        """The model's ledger, brought up to date with its weights."""
        ledger = cls._on(model)
        if changed := ledger._follow_weights():
            ledger._accept(changed)
        return ledger

    @classmethod
    def intact(cls, model: nn.Module, wholly: bool = False) -> "Ledger":
        """The same, but a change from outside is an error, and costs no history.

        Batches made since such a change will do, unless the history must be `wholly` intact.
        """
        ledger = cls._on(model)
        changed = ledger._follow_weights()
        if changed and ledger.batches:
            raise _history_lost(_loss(changed))
        if changed:
            ledger._accept(changed)
        if ledger.loss and (wholly or not ledger.batches):
            raise _history_lost(ledger.loss)
        return ledger

    @classmethod
    def _on(cls, model: nn.Module) -> "Ledger":
        if not hasattr(model, _ATTRIBUTE):
            object.__setattr__(model, _ATTRIBUTE, cls(model))
        ledger: Ledger = getattr(model, _ATTRIBUTE)
        # Weak, so that deleting a model frees it at once; set anew, so that a copy finds its own.
        ledger._model = weakref.proxy(model)
        return ledger

    def held_edits(self) -> list[Edit]:
        """The model's edits in order, less those superseded. `log.made` has them all."""
        return list(self.log.held.values())

    @property
    def digests(self) -> Digests:
        """Of the edited model. `base` has those of the unedited one."""
        return self.base | (self.batches[-1].digests if self.batches else {})

    @property
    def unrecorded(self) -> list[str] | None:
        """If the model may hold edits that the log lacks, the prompts that are known of them."""
        loaded = (batch.unrecorded for batch in (*self.batches[:1], self.inherited))
        return next((prompts for prompts in loaded if prompts is not None), None)

    def inherit(self, batch: Batch) -> None:
        """Take on the record of edits that were in the weights before the first batch."""
        self.inherited = replace(batch, delta=WeightDelta(), provisional=WeightDelta())
        self._replay(self.batches)

    @contextmanager
    def recording(self, requests: Sequence[Request] = ()) -> Iterator["Recording"]:
        """A batch of edits that happens entirely or not at all."""
        recording, earlier = Recording(self, Batch(requests)), list(self.batches)
        try:
            yield recording
            names = self._parameter_names(recording.replaced).values()
            written = digests_of({name: self._model.get_parameter(name) for name in names})
            recording.batch.digests = (earlier[-1].digests if earlier else {}) | written
            self.weights = self.weights | {n: (written[n][0], *self.weights[n][1:]) for n in names}
            self.batches.append(recording.batch)
            self._enter(recording.batch)
            while sum(not batch.delta.is_low_rank for batch in self.batches) > MAX_DENSE_BATCHES:
                self.batches[:2] = [self.batches[0].followed_by(self.batches[1])]
        except BaseException:
            self._load(recording.replaced)
            self._replay(earlier)
            raise

    @contextmanager
    def undone_if_refused(self) -> Iterator[None]:
        """Batches that are all taken back if an `InputError` ends them."""
        batches, edited, originals = list(self.batches), self._edited(), dict(self._originals)
        try:
            yield
        except InputError:
            self._originals |= originals
            self._load(self._originals | edited)
            self._replay(batches)
            raise

    @contextmanager
    def unedited(self) -> Iterator[None]:
        """Put the original weights back for a while."""
        edited = self._edited()
        try:
            self._load({name: self._originals[name] for name in edited})
            with swapped(self, "_lent", True):
                yield
        finally:
            self._load(edited)

    def undo(self) -> None:
        """Take back every batch, bit for bit."""
        self._load(self._originals)
        self._replay([])

    def original(self, name: str) -> Tensor:
        """A module's unedited matrix, as outputs by inputs."""
        matrix = matrix_of(self._model, name)
        if name not in self._originals:
            self._originals[name] = matrix.to("cpu", copy=True)
        return self._originals[name].to(matrix.device, torch.float32)

    def edited(self, name: str, update: Update) -> Tensor:
        """The unedited matrix plus the update, so that a half-precision one is rounded once."""
        matrix = self._weight(name)
        return (self.original(name) + update.to(matrix.device).dense()).to(matrix.dtype)

    def _start_afresh(self, inherited: Batch) -> None:
        parameters = dict(self._model.named_parameters())
        self.base, self.inherited = digests_of(parameters), inherited
        self._originals: dict[str, Tensor] = {}
        self.weights = {name: _described(parameters[name], d[0]) for name, d in self.base.items()}
        self._replay([])
        self._name_unedited(self.weights)

    def _name_unedited(self, weights: Weights) -> None:
        self.unedited_weights = weights
        #: Things worked out from the unedited model, which stay true whatever is edited.
        self.constants: dict[Any, Any] = {}
        with self.unedited():
            #: Names the unedited model. Loading it in bfloat16 or float32 gives the same name.
            self.fingerprint = fingerprint(self._model)

    def _replay(self, batches: Sequence[Batch]) -> None:
        self.batches = list(batches)
        self.delta = sum((batch.delta for batch in batches), WeightDelta())
        self.notes: dict[str, Any] = {}
        self.histories: dict[str, KeyHistory] = defaultdict(KeyHistory)
        self.log = EditLog()
        for batch in (self.inherited, *batches):
            self._enter(batch)

    def _enter(self, batch: Batch) -> None:
        self.notes |= batch.notes
        self.log = self.log.extended(batch.edits)
        for name, keys in batch.keys.items():
            self.histories[name] = self.histories[name].extended(keys)

    def _follow_weights(self) -> list[str]:
        """Take note of undos and casts. After any other change, name the changed parameters."""
        if self._lent:
            return []
        weights = {n: _described(p, digest(p)) for n, p in self._model.named_parameters()}
        if weights == self.weights and not _unexplained(weights, self.digests):
            return []
        for count in range(len(self.batches), -1, -1):
            expected = self.base | (self.batches[count - 1].digests if count else {})
            if not _unexplained(weights, expected):
                if count < len(self.batches):
                    self._replay(self.batches[:count])
                self._follow_casts(weights)
                return []
        return _unexplained(weights, self.digests)

    def _follow_casts(self, weights: Weights) -> None:
        """Round the unedited matrices as their edited ones have been."""
        self.weights, unedited, expected = weights, dict(weights), self.digests
        originals, self._originals = self._originals, {}
        for name, parameter in self._parameter_names(self.delta).items():
            casts = CASTS[expected[parameter].index(weights[parameter][0])]
            original = self._originals[name] = cast(originals[name], casts)
            unedited[parameter] = (
                digest(as_stored(self._model, name, original)),
                *weights[parameter][1:],
            )
        if unedited != self.unedited_weights:
            self._name_unedited(unedited)

    def _accept(self, changed: Sequence[str]) -> None:
        """Make weights that were changed from outside the unedited model."""
        if self.batches:
            self.loss = _loss(changed)
            log.warning("Earlier edits can no longer be undone: %s", self.loss)
        # A method's notes describe the matrices that it wrote.
        edited = self.batches[-1].digests if self.batches else self.inherited.digests
        notes = {} if edited.keys() & set(changed) else self.notes
        keys = {name: dict(history.keys) for name, history in self.histories.items() if history}
        edits, unrecorded = self.log.made, self.unrecorded
        self._start_afresh(
            Batch(keys=keys, notes=notes, edits=edits, unrecorded=unrecorded, digests=edited)
        )

    def _parameter_names(self, modules: Mapping[str, Any]) -> dict[str, str]:
        """What `named_parameters` calls each module's weight. Tied weights have one name."""
        names = {parameter: name for name, parameter in self._model.named_parameters()}
        return {name: names[self._model.get_parameter(parameter_name(name))] for name in modules}

    def _edited(self) -> dict[str, Tensor]:
        return {name: self._weight(name).to("cpu", copy=True) for name in self.delta}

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
        edited = ledger.edited(name, total[name])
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


def values_of(weights: Weights) -> str:
    """A name for exactly these values in these dtypes, on any device."""
    values = [(name, digest, dtype) for name, (digest, dtype, _) in weights.items()]
    return hashlib.sha256(repr(values).encode()).hexdigest()


def _described(parameter: Tensor, digest: str) -> tuple[str, str, str]:
    return digest, str(parameter.dtype), str(parameter.device)


def _unexplained(weights: Weights, expected: Digests) -> list[str]:
    """The parameters that are new, gone, or other than a cast would leave them."""
    differing = [name for name, (own, *_) in weights.items() if own not in expected.get(name, ())]
    return differing + [name for name in expected if name not in weights]


def _loss(changed: Sequence[str]) -> str:
    others = f" and {len(changed) - 1} more" if changed[1:] else ""
    return f"weights were changed from outside after the model was edited ({changed[0]}{others})"


def _history_lost(loss: str) -> InputError:
    return InputError(
        f"{loss}, so the edits cannot be undone or saved on their own; load the model again to be "
        "rid of them, or keep it as it is with model.save_pretrained(folder)"
    )
