"""Saving an edit, for peft or transformers alone and for this package, and loading it again."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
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
    _save_state(ledger, folder / EDIT_FILE)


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


def _save_state(ledger: Ledger, path: Path) -> None:
    tensors, labels = {}, {}
    for name, update in ledger.delta.items():
        tensors[f"{name}:right"] = update.right.contiguous()
        if update.left is not None:
            tensors[f"{name}:left"] = update.left.contiguous()
    for name, history in ledger.histories.items():
        if history:
            tensors[f"{name}:keys"], labels[name] = history.matrix(), list(history.keys)
    tensors["labels"] = torch.frombuffer(bytearray(json.dumps(labels).encode()), dtype=torch.uint8)
    metadata = {"format_version": str(FORMAT_VERSION), "model_fingerprint": ledger.fingerprint}
    save_file(tensors, path, metadata)


def load_edit(model: PreTrainedModel, folder: Path) -> None:
    """Apply a saved edit to the unedited model that it was made on. Its keys stay protected."""
    path, ledger = folder / EDIT_FILE, Ledger.of(model)
    try:
        with safe_open(path, "pt") as stored:
            metadata, tensors = stored.metadata() or {}, {k: stored.get_tensor(k) for k in stored.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: not a saved edit ({error})") from error
    if (version := metadata.get("format_version")) != str(FORMAT_VERSION):
        raise InputError(f"{path}: format version {version}; this release reads {FORMAT_VERSION}")
    if metadata["model_fingerprint"] != ledger.fingerprint:
        raise InputError(f"{path}: made on another base model than {model.config._name_or_path}")
    if ledger.batches:
        raise InputError(f"{path}: the model already holds edits; undo them first")

    with ledger.recording() as recording:
        for name in (key.removesuffix(":right") for key in tensors if key.endswith(":right")):
            recording.write(name, Update(tensors.get(f"{name}:left"), tensors[f"{name}:right"]))
        for name, labels in json.loads(tensors["labels"].numpy().tobytes()).items():
            recording.protect(name, list(map(tuple, labels)), tensors[f"{name}:keys"])
