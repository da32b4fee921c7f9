"""The edit file: the change to a model, its edits, and what methods need to go on from there."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedModel

from ..data.errors import InputError, explain
from .delta import Update, WeightDelta
from .digests import CASTS, Digests, differ_only_by_casts, fingerprint
from .edit_log import Edit
from .ledger import Batch, Ledger
from .migration import recovered_edits
from .tensor_files import load_tensors
from .tree import Tokens

EDIT_FILE = "edit.safetensors"
FORMAT_VERSION = 2


class Record(BaseModel):
    """All that is not a tensor. Version 1 has only the labels, the notes and a run's state."""

    labels: dict[str, list[Tokens]]
    notes: dict[str, Any]
    edits: list[Edit] = []
    #: The prompts that are known of edits that version 1 did not record, if there may be any.
    unrecorded: list[str] | None = None
    #: Of the unedited model, and of the parameters that the edits changed.
    base: Digests = {}
    edited: Digests = {}
    #: Of the checkpoint that the unedited model came from, if it was changed in memory since.
    source: Digests = {}
    run: dict[str, Any] | None = None
    progress: dict[str, Any] = {}


@dataclass(frozen=True)
class EditFile:
    path: Path
    version: int
    fingerprint: str
    record: Record
    tensors: dict[str, Tensor]

    @classmethod
    def read(cls, path: Path) -> "EditFile":
        try:
            with safe_open(path, "pt") as stored:
                metadata = stored.metadata() or {}
            if not metadata.keys() >= {"format_version", "model_fingerprint"}:
                raise InputError(f"{path}: not a saved edit, but tensors of another kind")
            if (version := metadata["format_version"]) not in ("1", "2"):
                raise InputError(f"{path}: format version {version}; this release reads 1 and 2")
            tensors = load_tensors(path)
            record = Record.model_validate_json(tensors["record"].numpy().tobytes())
        except ValidationError as error:
            raise InputError(f"{path}: the saved edit is damaged ({explain(error)})") from error
        except (OSError, KeyError, SafetensorError) as error:
            raise InputError(f"{path}: not a saved edit, or not a whole one ({error})") from error
        if version == "1":
            record.edits, record.unrecorded = recovered_edits(record.notes, path.parent)
        return cls(path, int(version), metadata["model_fingerprint"], record, tensors)

    def was_made_on(self, model: PreTrainedModel, digests: Digests) -> bool:
        """Whether this unedited model, which has these digests, is the base in some dtype."""
        if self.version == 1:
            return any(self.fingerprint == fingerprint(model, (*c, torch.bfloat16)) for c in CASTS)
        return differ_only_by_casts(self.record.base, digests)

    def is_in(self, digests: Digests) -> bool:
        """Whether the model with these digests is the edited one."""
        return differ_only_by_casts(self.record.base | self.record.edited, digests)

    def batch(self) -> Batch:
        """All that the file holds, as one batch."""
        record, tensors = self.record, self.tensors
        try:
            keys = {
                name: dict(zip(labels, tensors[f"keys:{name}"], strict=True))
                for name, labels in record.labels.items()
            }
            delta, provisional = self._delta("delta"), self._delta("provisional")
        except (KeyError, ValueError) as error:
            raise InputError(f"{self.path}: the saved edit is damaged ({error})") from error
        return Batch(
            delta=delta,
            keys=keys,
            provisional=provisional,
            notes=record.notes,
            edits=record.edits,
            unrecorded=record.unrecorded,
            digests=record.edited,
        )

    def _delta(self, part: str) -> WeightDelta:
        tensors = self.tensors
        names = sorted({key.split(":")[1] for key in tensors if key.startswith(f"{part}:")})
        pairs = {n: (tensors.get(f"{part}:{n}:left"), tensors[f"{part}:{n}:right"]) for n in names}
        return WeightDelta({name: Update(*pair) for name, pair in pairs.items()})


def write_edit_file(ledger: Ledger, path: Path, **more: Any) -> None:
    """Further keywords are fields of the record."""
    tensors: dict[str, Tensor] = {}
    latest, labels = ledger.batches[-1], {}
    for part, delta in (("delta", ledger.delta), ("provisional", latest.provisional)):
        for name, update in delta.items():
            factors = {side: factor for side, factor in vars(update).items() if factor is not None}
            tensors |= {
                f"{part}:{name}:{side}": f.clone(memory_format=torch.contiguous_format)
                for side, f in factors.items()
            }
    for name, history in ledger.histories.items():
        if history:
            tensors[f"keys:{name}"], labels[name] = history.matrix(), list(history.keys)
    record = Record(
        labels=labels,
        notes=ledger.notes,
        edits=list(ledger.log.made),
        unrecorded=ledger.unrecorded,
        base=ledger.base,
        edited=latest.digests,
        **more,
    )
    # As a tensor, because the size of a header is limited.
    text = record.model_dump_json(exclude_defaults=True)
    tensors["record"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    metadata = {"format_version": str(FORMAT_VERSION), "model_fingerprint": ledger.fingerprint}
    save_file(tensors, path, metadata)
