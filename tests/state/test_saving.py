"""What is saved loads, by the documented line, to the model that was scored."""

import json
import os
import random
import re
import resource
import shutil
import signal
import stat
from contextlib import contextmanager

import pytest
import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from easyedit_relation import InputError, RelationEditor, apply_to_model
from easyedit_relation.cli.main import main
from tests.tiny import (
    CASES,
    mills,
    quick,
    restore,
    same_weights,
    tiny_model,
    tiny_tokenizer,
    weights_of,
)

TOKENS = torch.arange(5, 25)[None]
EDITED, UNEDITED = "transformer.h.1.mlp.c_proj.weight", "transformer.wte.weight"
HALVES = [torch.bfloat16, torch.float16]


def editor_of(model, method="alphaedit", tokenizer=None, **settings):
    hparams = quick(method, **settings)
    if method == "alphaedit":
        hparams.update(v_num_grad_steps=2, context_prefixes=[])
    return RelationEditor(model, hparams=hparams, tokenizer=tokenizer, generation_tokens=0)


def edited(model, *arguments, **settings):
    editor = editor_of(model, *arguments, **settings)
    editor.edit(CASES, evaluate=False)
    return editor


def reloaded(folder):
    """With plain peft or transformers, as docs/usage.md says."""
    if (folder / "model").exists():
        return AutoModelForCausalLM.from_pretrained(folder / "model")
    dtype = json.loads((folder / "report.json").read_text()).get("dtype", "auto")
    adapted = AutoPeftModelForCausalLM.from_pretrained(folder / "adapter", dtype=dtype)
    return adapted.merge_and_unload()


def assert_same_logits(model, other):
    assert model.dtype == other.dtype
    torch.testing.assert_close(model(TOKENS).logits, other(TOKENS).logits, atol=1e-3, rtol=1e-3)


def nudge(model, name):
    """One value, which an evenly spread sample of the tensor passes over."""
    model.get_parameter(name).data.view(-1)[5 * 32 + 1] += 3


def merge_a_lora(model):
    config = LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False)
    get_peft_model(model, config).merge_and_unload()


def untie(model):
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().flip(0))


CHANGES = {
    "one value": lambda model: nudge(model, UNEDITED),
    "a merged adapter": merge_a_lora,
    "a resized embedding": lambda model: model.resize_token_embeddings(608, mean_resizing=False),
    "an untied head": untie,
    "one part rounded": lambda model: model.transformer.wpe.bfloat16().float(),
    "there and back": lambda model: model.half().float(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_model_that_was_changed_in_memory_is_saved_whole(change, model_folder, tmp_path):
    editor = editor_of(model_folder)
    CHANGES[change](editor.model)
    editor.edit(CASES, evaluate=False)
    editor.save(tmp_path)
    assert not (tmp_path / "adapter").exists()
    assert_same_logits(reloaded(tmp_path), editor.model)


def test_a_model_with_no_checkpoint_or_another_config_is_saved_whole(
    model_folder, tokenizer, tmp_path
):
    configured = AutoModelForCausalLM.from_pretrained(model_folder, layer_norm_epsilon=0.1)
    for name, model in {"built": tiny_model(), "configured": configured}.items():
        edited(model, tokenizer=tokenizer).save(tmp_path / name)
        assert_same_logits(reloaded(tmp_path / name), model)


def test_a_changed_tokenizer_is_saved_but_padding_is_no_change(model_folder, tmp_path):
    editor = edited(model_folder)
    editor.tokenizer.pad_token, editor.tokenizer.padding_side = "</s>", "left"
    editor.save(tmp_path / "padded")
    assert (tmp_path / "padded/adapter").exists()
    editor.tokenizer.chat_template = "{{ messages[0].content }}"
    editor.save(tmp_path / "changed")
    saved = AutoTokenizer.from_pretrained(tmp_path / "changed/model")
    assert saved.chat_template == editor.tokenizer.chat_template


def test_an_adapter_loads_from_another_working_directory(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(model_folder.parent)
    editor = edited(model_folder.name)
    monkeypatch.chdir(tmp_path)
    editor.save("out")
    assert (tmp_path / "out/adapter").exists()
    assert_same_logits(reloaded(tmp_path / "out"), editor.model)


def test_an_adapter_pins_the_hubs_revision_and_another_is_saved_whole(
    tokenizer, tmp_path, monkeypatch
):
    repository, commits = tmp_path / "hub/models--us--tiny", {"main": "a" * 40, "old": "b" * 40}
    (repository / "refs").mkdir(parents=True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    for seed, (branch, commit) in enumerate(commits.items()):
        tiny_model(seed=seed).save_pretrained(repository / "snapshots" / commit)
        (repository / "refs" / branch).write_text(commit)
        model = AutoModelForCausalLM.from_pretrained(repository / "snapshots" / commit)
        model.config._name_or_path = "us/tiny"
        edited(model, tokenizer=tokenizer).save(tmp_path / branch)
    config = json.loads((tmp_path / "main/adapter/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("us/tiny", commits["main"])
    assert_same_logits(reloaded(tmp_path / "old"), model)


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
def test_an_adapter_names_the_dtype_of_its_edits(stored, dtype, tokenizer, tmp_path):
    tiny_model().to(stored).save_pretrained(tmp_path / "base")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "base", dtype=dtype)
    edited(model, tokenizer=tokenizer).save(tmp_path / "out")
    assert_same_logits(reloaded(tmp_path / "out"), model)
    card = (tmp_path / "out/adapter/README.md").read_text()
    assert getattr(torch, re.search(r'dtype="(\w+)"', card)[1]) == dtype
    # The line without a dtype gives the same change, on the checkpoint as it is stored.
    plain = AutoPeftModelForCausalLM.from_pretrained(tmp_path / "out/adapter").merge_and_unload()
    torch.testing.assert_close(
        plain.get_parameter(EDITED).float(),
        model.get_parameter(EDITED).float(),
        atol=2e-3,
        rtol=1e-2,
    )


def test_a_whole_model_is_loaded_onto_its_checkpoint_and_no_other(
    model_folder, tokenizer, tmp_path
):
    editor, fresh = editor_of(model_folder), editor_of(model_folder)
    nudge(editor.model, UNEDITED)
    editor.edit(CASES, evaluate=False)
    editor.save(tmp_path)
    fresh.load(tmp_path)
    assert_same_logits(fresh.model, editor.model)
    fresh.undo()
    assert same_weights(fresh.model, weights_of(tiny_model()))
    with pytest.raises(InputError, match=r"another base model.*open .*model"):
        editor_of(tiny_model(seed=1), tokenizer=tokenizer).load(tmp_path)


def test_a_base_that_differs_in_one_value_is_refused(model_folder, tmp_path):
    edited(model_folder).save(tmp_path)
    other = editor_of(model_folder)
    nudge(other.model, UNEDITED)
    with pytest.raises(InputError, match="another base model"):
        other.load(tmp_path)


def test_a_saved_model_is_opened_with_its_edits_and_never_replaced(model_folder, tmp_path):
    first = edited(model_folder, "ft-m")
    first.save(tmp_path / "first")
    second = editor_of(tmp_path / "first/model")
    second.load(tmp_path / "first")
    assert same_weights(second.model, weights_of(first.model))
    assert second.edit(mills(1), evaluate=False).summary["counts"]["earlier"] == 2
    with pytest.raises(InputError, match="this run reads"):
        second.save(tmp_path / "first", overwrite=True)
    second.save(tmp_path / "second")
    assert_same_logits(reloaded(tmp_path / "second"), second.model)

    third = editor_of(tmp_path / "first/model")
    third.load(tmp_path / "second")
    assert third.evaluate(CASES).summary["counts"]["earlier"] == 3


@pytest.mark.parametrize(
    "dtypes",
    [[torch.bfloat16], [torch.float16, torch.float32], [torch.float16, torch.bfloat16]],
    ids=str,
)
def test_a_cast_keeps_the_history(dtypes, model_folder, tmp_path):
    editor, unedited = edited(model_folder), tiny_model()
    for dtype in dtypes:
        editor.model.to(dtype), unedited.to(dtype)
    editor.save(tmp_path)
    assert_same_logits(reloaded(tmp_path), editor.model)
    assert "cast or edited after" in (tmp_path / "report.json").read_text()
    assert editor.edit(mills(1), evaluate=False).summary["counts"]["earlier"] == 2
    editor.undo()
    assert same_weights(editor.model, weights_of(unedited))


def test_copying_weights_back_after_a_cast_is_an_undo(model_folder):
    editor = edited(model_folder)
    arguments = (editor.model, editor.tokenizer, mills(1), editor.hparams)
    _, originals = apply_to_model(*arguments, return_orig_weights=True)
    restore(editor.model.bfloat16(), originals)
    assert editor.evaluate(CASES).summary["counts"]["earlier"] == 2


def test_scores_from_before_a_cast_are_not_reused(model_folder):
    editor = editor_of(model_folder)
    before = editor.evaluate(CASES).before["perplexity"]
    editor.model.bfloat16()
    assert editor.evaluate(CASES).before["perplexity"] != before


@pytest.mark.parametrize("name", [EDITED, UNEDITED])
def test_a_change_from_outside_is_an_error_at_undo_and_save(name, model_folder, tmp_path):
    editor = edited(model_folder)
    kept = weights_of(editor.model)
    nudge(editor.model, name)
    for action in (editor.undo, lambda: editor.save(tmp_path / "out")):
        with pytest.raises(InputError, match=f"changed from outside.*{name}.*save_pretrained"):
            action()
    assert not (tmp_path / "out").exists()
    restore(editor.model, kept)
    editor.undo()
    assert same_weights(editor.model, weights_of(tiny_model()))


def test_a_model_that_was_changed_from_outside_is_edited_further(model_folder, tmp_path):
    editor = edited(model_folder)
    nudge(editor.model, EDITED)
    report = editor.edit(mills(1), evaluate=False)
    assert report.summary["counts"]["earlier"] == 2 and "from outside" in report.notes[-1]
    editor.save(tmp_path)
    assert_same_logits(reloaded(tmp_path), editor.model)
    with pytest.raises(InputError, match="changed from outside"):
        editor.undo()


@pytest.mark.parametrize("made_in", [torch.float32, *HALVES], ids=str)
def test_an_edit_loads_in_every_dtype(made_in, model_folder, tokenizer, tmp_path):
    def opened(dtype):
        return AutoModelForCausalLM.from_pretrained(model_folder, dtype=dtype)

    made = edited(opened(made_in), "ft-m", tokenizer, lr=0.02, norm_constraint=1.0)
    made.save(tmp_path)
    for dtype in [torch.float32, *HALVES]:
        editor = editor_of(opened(dtype), tokenizer=tokenizer)
        editor.load(tmp_path)
        own, wanted = (each.model.get_parameter(EDITED).float() for each in (editor, made))
        assert (own - wanted).norm() < (opened(dtype).get_parameter(EDITED) - wanted).norm() / 4
        with pytest.raises(InputError, match="another base model"):
            editor_of(tiny_model(seed=1).to(dtype), tokenizer=tokenizer).load(tmp_path)


def test_an_edit_in_fp16_is_evaluated_without_it(model_folder, cases_file, tmp_path):
    common = [str(cases_file), "--model", str(model_folder), "--out"]
    settings = ["--method", "ft-m", "--no-eval", "--set", "fp16=true", "--set", "num_steps=2"]
    assert main(["edit", *common, str(tmp_path / "edit"), *settings]) == 0
    assert main(["evaluate", *common, str(tmp_path / "out"), "--edit", str(tmp_path / "edit")]) == 0


def test_a_damaged_or_foreign_file_is_named(model_folder, tmp_path):
    editor, path = edited(model_folder), tmp_path / "edit.safetensors"
    editor.save(tmp_path)
    editor.undo()
    whole, ours = path.read_bytes(), {"format_version": "1", "model_fingerprint": ""}
    for spoil in (
        lambda: path.write_bytes(whole[:-10]),
        lambda: path.write_bytes(whole.replace(b'"labels"', b'"lapels"')),
        lambda: path.write_bytes(whole.replace(b":right", b":wrong")),
        lambda: shutil.copy(model_folder / "model.safetensors", path),
        lambda: save_file({"other": torch.ones(1)}, path, {"format_version": "1"}),
        lambda: save_file({"other": torch.ones(1)}, path, ours),
    ):
        spoil()
        with pytest.raises(InputError, match=r"edit\.safetensors: "):
            editor.load(tmp_path)
        with pytest.raises(InputError, match=r"edit\.safetensors: "):
            editor.edit(CASES, checkpoint=path)
    assert same_weights(editor.model, weights_of(tiny_model()))


@contextmanager
def files_of_at_most(size):
    """A write then fails as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("method", ["alphaedit", "ft-m"])
def test_a_full_disk_is_an_os_error(method, model_folder, tmp_path, capsys):
    editor = edited(model_folder, method)
    with files_of_at_most(2000):
        with pytest.raises(OSError, match="File too large"):
            editor.save(tmp_path)
        with pytest.raises(OSError, match="File too large"):
            editor.edit(mills(1), evaluate=False, checkpoint=tmp_path / "state")
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_has_the_users_umask(model_folder, tmp_path):
    umask = os.umask(0o027)
    try:
        editor_of(model_folder).edit(CASES, evaluate=False, checkpoint=tmp_path / "state")
    finally:
        os.umask(umask)
    assert stat.S_IMODE((tmp_path / "state").stat().st_mode) == 0o640


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_saves_the_model_as_it_is_and_leaves_the_inputs(seed, cases_file, tmp_path):
    tokenizer, base, draw = tiny_tokenizer(), tmp_path / "base", random.Random(seed)
    tiny_model().save_pretrained(base)
    tokenizer.save_pretrained(base)
    inputs = {path: path.read_bytes() for path in [cases_file, *base.iterdir()]}
    model = AutoModelForCausalLM.from_pretrained(base)
    unedited, holds_edits, saved, loadable = tiny_model(), False, [], []

    steps = ["edit", "edit", "undo", "cast", "merge", "save", "save", "load"] * 2
    for number, step in enumerate(["edit", "save", *draw.sample(steps, len(steps)), "save"]):
        editor = editor_of(model, draw.choice(["alphaedit", "ft-m"]), tokenizer)
        if step == "edit" or (step == "save" and not holds_edits):
            editor.edit(draw.choice([cases_file, mills(number + 1)[-1:]]), evaluate=False)
            holds_edits = True
        if step == "undo":
            editor.undo()
            assert same_weights(model, weights_of(unedited))
            holds_edits = False
        elif step == "cast":
            dtype = draw.choice([torch.float32, *HALVES])
            model.to(dtype), unedited.to(dtype)
        elif step == "merge":
            model, unedited, holds_edits = reloaded(saved[-1]), reloaded(saved[-1]), False
            loadable = []
        elif step == "load" and loadable:
            editor.undo()
            editor.load(draw.choice(loadable))
            assert not same_weights(model, weights_of(unedited))
            holds_edits = True
        elif step == "save":
            editor.evaluate(mills(1))
            editor.save(folder := tmp_path / f"out-{number}")
            saved.append(folder), loadable.append(folder)
            assert_same_logits(reloaded(folder), model)
            assert all(path.read_bytes() == content for path, content in inputs.items())
            inputs |= {path: path.read_bytes() for path in folder.rglob("*.*")}
