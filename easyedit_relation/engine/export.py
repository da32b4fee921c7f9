"""Saving an edited model, so that peft or transformers alone loads it, and loading it again."""

import logging
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn.functional import pad
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.pytorch_utils import Conv1D

from ..data.errors import InputError
from .delta import Update, WeightDelta, matrix_of
from .digests import differ_only_by_casts, digest
from .edit_file import EDIT_FILE, EditFile, write_edit_file
from .ledger import Batch, Ledger
from .source import Source

log = logging.getLogger(__name__)

ADAPTER_FOLDER, MODEL_FOLDER = "adapter", "model"
_CARD = """---
library_name: peft
---

This adapter gives the edited model when it is loaded in the dtype that the edits were made in:

```python
from peft import AutoPeftModelForCausalLM

model = AutoPeftModelForCausalLM.from_pretrained(folder, dtype="{dtype}").merge_and_unload()
```
"""


def dtype_name(model: PreTrainedModel) -> str:
    return str(model.dtype).removeprefix("torch.")


def save_edit(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path, name: str = ""
) -> None:
    """Write the edit file, and `adapter/` if that gives this very model, or else `model/`.

    `name` is the checkpoint that the model came from, if not the one in its config.
    """
    ledger = Ledger.intact(model)
    if not ledger.delta:
        raise InputError("the model has no edits to save")
    source = Source.find(name or model.config._name_or_path)
    with ledger.unedited():
        unchanged = source is not None and source.has_weights_of(model)
    if source and unchanged and _is_exact_as_lora(model, ledger) and source.agrees_with(tokenizer):
        save_adapter(model, ledger.delta, source, folder / ADAPTER_FOLDER)
    else:
        log.info("Saving the whole model, since no adapter on a stored model would give it")
        model.save_pretrained(folder / MODEL_FOLDER)
        tokenizer.save_pretrained(folder / MODEL_FOLDER)
    origin = source.digests if source and not unchanged else {}
    write_edit_file(ledger, folder / EDIT_FILE, source=origin)


def _is_exact_as_lora(model: PreTrainedModel, ledger: Ledger) -> bool:
    """Not so for a dense change, nor for one that a later cast has rounded again."""
    return ledger.delta.is_low_rank and all(
        torch.allclose(matrix_of(model, name), ledger.edited(name, update), 1e-5, 1e-6)
        for name, update in ledger.delta.items()
    )


def save_adapter(model: PreTrainedModel, delta: WeightDelta, base: Source, folder: Path) -> None:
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
        base_model_name_or_path=base.name,
        revision=base.revision,
        inference_mode=True,
        r=rank,
        lora_alpha=rank,
        target_modules=sorted(delta),
        fan_in_fan_out=isinstance(model.get_submodule(next(iter(delta))), Conv1D),
    ).save_pretrained(str(folder))
    save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})
    (folder / "README.md").write_text(_CARD.format(dtype=dtype_name(model)), encoding="utf-8")


def load_edit(model: PreTrainedModel, path: Path, name: str = "") -> None:
    """Bring an unedited model to a saved result, or to the state in an edit file or checkpoint."""
    stored, ledger = EditFile.read(path if path.is_file() else path / EDIT_FILE), Ledger.of(model)
    if ledger.batches:
        raise InputError(f"{stored.path}: the model already holds edits; undo them first")
    name, whole = name or model.config._name_or_path, stored.path.parent / MODEL_FOLDER
    if stored.was_made_on(model, ledger.base):
        apply_batch(ledger, stored.batch())
    elif _is_the_edited_model(stored, ledger):
        ledger.inherit(stored.batch())
    elif _was_made_on_its_source(stored, ledger, name):
        apply_batch(ledger, stored.batch())
    elif differ_only_by_casts(stored.record.source, ledger.base):
        apply_batch(ledger, replace(stored.batch(), delta=_delta_to(stored, whole, model)))
    else:
        advice = f"; to use the edited model, open {whole}" if whole.is_dir() else ""
        raise InputError(f"{stored.path}: made on another base model than {name}{advice}")


def inherit_edits(model: PreTrainedModel, folder: Path) -> None:
    """If the model is the `model/` of a result, take on the record of its edits."""
    path = folder.parent / EDIT_FILE
    if folder.name != MODEL_FOLDER or not path.is_file():
        return
    ledger = Ledger.of(model)
    try:
        stored = EditFile.read(path)
        is_new = not (ledger.batches or ledger.log.made or stored.was_made_on(model, ledger.base))
        if is_new and _is_the_edited_model(stored, ledger):
            ledger.inherit(stored.batch())
    except InputError as error:
        log.warning("The model's earlier edits cannot be checked: %s", error)


def apply_batch(ledger: Ledger, stored: Batch) -> None:
    with ledger.recording() as recording:
        for name, update in stored.delta.items():
            recording.write(name, update)
        inherited = ledger.log.made
        known = len(inherited) if tuple(stored.edits[: len(inherited)]) == inherited else 0
        recording.batch = replace(stored, delta=recording.batch.delta, edits=stored.edits[known:])


def _is_the_edited_model(stored: EditFile, ledger: Ledger) -> bool:
    if stored.version > 1:
        return stored.is_in(ledger.base)
    # That version has no digests, so they are taken from the model that was saved beside it.
    saved = Source.find(str(stored.path.absolute().parent / MODEL_FOLDER))
    return saved is not None and differ_only_by_casts(saved.digests, ledger.base)


def _was_made_on_its_source(stored: EditFile, ledger: Ledger, name: str) -> bool:
    """Two roundings of one checkpoint, as to float16 and to bfloat16, match only through it."""
    source = Source.find(name)
    return (
        source is not None
        and differ_only_by_casts(source.digests, ledger.base)
        and stored.was_made_on(source.model, source.digests)
    )


def _delta_to(stored: EditFile, whole: Path, model: PreTrainedModel) -> WeightDelta:
    """The change from the model to a saved one, whose base had been changed in memory."""
    saved = Source.find(str(whole))
    if not (saved and stored.is_in(saved.digests)):
        raise InputError(f"{whole}: the edited model is missing, damaged, or has been changed")
    if not saved.has_layout_of(model):
        raise InputError(f"{whole}: its shapes or config were changed, so open it as the model")
    names = (
        name.removesuffix(".weight")
        for name, parameter in model.named_parameters()
        if digest(parameter) != saved.digests[name][0]
    )
    return WeightDelta(
        {
            name: Update(None, matrix_of(saved.model, name).float() - matrix_of(model, name).cpu())
            for name in names
        }
    )
