"""Saving an edit, for peft or transformers alone and for this package, and loading it again."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.pytorch_utils import Conv1D

from ..data.errors import InputError
from .delta import Update, WeightDelta
from .ledger import Ledger

EDIT_FILE = "edit.safetensors"
FORMAT_VERSION = 1


def save_edit(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    """Write `adapter/`, or `model/` where the change is dense, and the edit file."""
    ledger = Ledger.of(model)
    if not ledger.delta:
        raise InputError("the model has no edits to save")
    if ledger.delta.is_low_rank:
        save_adapter(model, ledger.delta, folder / "adapter")
    else:
        model.save_pretrained(folder / "model")
        tokenizer.save_pretrained(folder / "model")
    save_state(ledger, folder / EDIT_FILE)


def save_adapter(model: PreTrainedModel, delta: WeightDelta, folder: Path) -> None:
    """A LoRA adapter. It is exact because all layers have one rank, and alpha equals it."""
    from peft import LoraConfig

    rank = max(len(update.right) for update in delta.values())
    tensors = {}
    for name, update in delta.items():
        assert update.left is not None
        spare = rank - len(update.right)
        prefix = f"base_model.model.{name}"
        tensors[f"{prefix}.lora_A.weight"] = pad(update.right, (0, 0, 0, spare)).contiguous()
        tensors[f"{prefix}.lora_B.weight"] = pad(update.left, (0, spare)).contiguous()
    LoraConfig(
        task_type="CAUSAL_LM",
        base_model_name_or_path=model.config._name_or_path,
        inference_mode=True,
        r=rank,
        lora_alpha=rank,
        target_modules=sorted(delta),
        fan_in_fan_out=isinstance(model.get_submodule(next(iter(delta))), Conv1D),
    ).save_pretrained(str(folder))
    save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})


def save_state(ledger: Ledger, path: Path, more: dict[str, Any] | None = None) -> None:
    tensors: dict[str, Tensor] = {}
    labels = {}
    for part, delta in (("delta", ledger.delta), ("provisional", ledger.batches[-1].provisional)):
        for name, update in delta.items():
            factors = {side: factor for side, factor in vars(update).items() if factor is not None}
            tensors |= {
                f"{part}:{name}:{side}": f.clone(memory_format=torch.contiguous_format)
                for side, f in factors.items()
            }
    for name, history in ledger.histories.items():
        if history:
            tensors[f"keys:{name}"], labels[name] = history.matrix(), list(history.keys)
    record = json.dumps({"labels": labels, "notes": ledger.notes, **(more or {})})
    # As a tensor, because the size of a header is limited.
    tensors["record"] = torch.frombuffer(bytearray(record.encode()), dtype=torch.uint8)
    metadata = {"format_version": str(FORMAT_VERSION), "model_fingerprint": ledger.fingerprint}
    save_file(tensors, path, metadata)


def _delta_in(tensors: dict[str, Tensor], part: str) -> WeightDelta:
    names = sorted({key.split(":")[1] for key in tensors if key.startswith(f"{part}:")})
    factors = {n: (tensors.get(f"{part}:{n}:left"), tensors[f"{part}:{n}:right"]) for n in names}
    return WeightDelta({name: Update(*pair) for name, pair in factors.items()})


def load_edit(model: PreTrainedModel, folder: Path) -> None:
    """Apply a saved edit to the unedited model that it was made on. Its keys stay protected."""
    state = read_state(model, folder / EDIT_FILE)
    if Ledger.of(model).batches:
        raise InputError(f"{folder / EDIT_FILE}: the model already holds edits; undo them first")
    apply_state(model, *state)


def read_state(model: PreTrainedModel, path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as stored:
            metadata = stored.metadata() or {}
        tensors = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: not a saved edit ({error})") from error
    if (version := metadata.get("format_version")) != str(FORMAT_VERSION):
        raise InputError(f"{path}: format version {version}; this release reads {FORMAT_VERSION}")
    if metadata["model_fingerprint"] != Ledger.of(model).fingerprint:
        raise InputError(f"{path}: made on another base model than {model.config._name_or_path}")
    return tensors, json.loads(tensors["record"].numpy().tobytes())


def apply_state(model: PreTrainedModel, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    with Ledger.of(model).recording() as recording:
        for name, update in _delta_in(tensors, "delta").items():
            recording.write(name, update)
        for name, labels in record["labels"].items():
            recording.protect(name, list(map(tuple, labels)), tensors[f"keys:{name}"])
        recording.batch.provisional = _delta_in(tensors, "provisional")
        recording.batch.notes = record["notes"]
