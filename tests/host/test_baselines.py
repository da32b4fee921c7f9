"""The host's own editors, driven by us."""

import os
from dataclasses import replace
from functools import partial

import pytest
import torch

from easyedit_relation import (
    FEHyperParams,
    RelationEditor,
    apply_to_model,
    hparams_for,
    load_hparams,
)
from easyedit_relation.data.requests import parse_request
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.host.access import need
from easyedit_relation.methods import locate
from easyedit_relation.methods.table import HOST_EDITORS
from tests.tiny import CASES, QUICK, REQUESTS, restore, same_weights, weights_of

RELATION = REQUESTS[1]
OLD = {"prompt": RELATION["old_prompt"], "subject": RELATION["subject"]}


@pytest.fixture
def editor_for(easyeditor, gpt2_folder):
    def make(method, **extra):
        known = hparams_for(method, "tiny").to_dict()
        settings = {name: value for name, value in QUICK.items() if name in known}
        editor = RelationEditor(gpt2_folder, method, **settings)
        if method.startswith("easyedit:"):
            steps = {k: 3 for k in ("v_num_grad_steps", "num_steps") if k in editor.hparams.extra}
            editor.hparams.extra |= steps | extra
        else:
            editor.hparams.update(v_num_grad_steps=3, v_lr=0.5, **extra)
        return editor

    return make


def change(editor, *batches):
    for batch in batches:
        apply_to_model(editor.model, editor.tokenizer, batch, editor.hparams)
    return torch.cat(
        [update.dense().flatten() for update in Ledger.of(editor.model).delta.values()]
    )


def distance(found, expected):
    return (found - expected).norm() / expected.norm()


@pytest.mark.parametrize(
    ("name", "module"), [("AlphaEdit", "alphaedit.AlphaEdit_main"), ("MEMIT", "memit.memit_main")]
)
def test_our_solves_give_the_hosts_update(editor_for, name, module, monkeypatch):
    host, targets = need(f"models.{module}"), []
    compute = host.compute_z
    monkeypatch.setattr(
        host, "compute_z", lambda *args: targets.append(compute(*args)) or targets[-1]
    )
    batches = REQUESTS[:2], REQUESTS[2:]
    expected = change(editor_for(f"easyedit:{name}"), *batches)
    # From our own targets, which follow the host's to rounding; then from the host's very own.
    assert distance(change(editor_for(name), *batches), expected) < 1e-2
    monkeypatch.setattr(
        locate,
        "optimise_targets",
        lambda _, goals, __: torch.stack([targets.pop(0) for _ in goals]),
    )
    assert distance(change(editor_for(name), *batches), expected) < 1e-3


@pytest.mark.parametrize("name", HOST_EDITORS)
def test_fe_on_a_host_editor_edits_restores_and_repeats(editor_for, name):
    editor = editor_for(f"easyedit:{name}+fe")
    model, before = editor.model, weights_of(editor.model)
    apply = partial(apply_to_model, model, editor.tokenizer, REQUESTS, editor.hparams, False, True)
    _, originals = apply()
    first = weights_of(model)
    assert not same_weights(model, before) and first.keys() == before.keys()
    restore(model, originals)
    assert same_weights(model, before) and all(p.requires_grad for p in model.parameters())
    apply()
    assert same_weights(model, first)


@pytest.mark.parametrize("name", ["MEMIT", "AlphaEdit", "ROME"])
def test_value_editors_get_the_interpolated_target(editor_for, name):
    known = parse_request({**OLD, "target_new": "Vienna"})
    requests = (
        known,
        replace(known, target="I don't know"),
        replace(known, blend=("I don't know", 0.6)),
    )
    editors = [editor_for(f"easyedit:{name}") for _ in requests]
    for editor in editors:
        editor.hparams.layers = [2]
    first, second, blended = (change(e, [r]) for e, r in zip(editors, requests, strict=True))
    assert distance(blended, 0.4 * first + 0.6 * second) < 1e-3


def test_ft_descends_the_loss_mixed_by_gamma(editor_for):
    editor = editor_for("easyedit:FT+fe", num_steps=1)
    editor.hparams.layers = [2]
    model, tokenizer, loss = editor.model, editor.tokenizer, 0
    rows = [
        (OLD["prompt"], "Vienna", 0.4),
        (OLD["prompt"], "I don't know", 0.6),
        (RELATION["prompt"], "Vienna", 1),
    ]
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    batch = tokenizer([f"{p} {a}" for p, a, _ in rows], padding=True, return_tensors="pt")
    for (_, answer, weight), logits, tokens in zip(
        rows, model(**batch).logits, batch.input_ids, strict=True
    ):
        length = len(tokenizer(f" {answer}").input_ids)
        loss += weight * torch.nn.functional.cross_entropy(
            logits[-length - 1 : -1], tokens[-length:]
        )
    (gradient,) = torch.autograd.grad(loss, model.transformer.h[2].mlp.c_proj.weight)
    # Adam's first step is the gradient's sign.
    assert (
        change(editor, [RELATION]).sign() == -gradient.T.flatten().sign()
    ).float().mean() > 0.999


def test_fe_takes_a_stock_yaml_of_the_host_and_runs_inside_it(easyeditor, gpt2_folder, tmp_path):
    (tmp_path / "fe.yaml").write_text(
        f"alg_name: FE\neditor: {os.environ['EASYEDIT_HOME']}/hparams/FT/gpt2-xl.yaml\n"
        f"model_name: {gpt2_folder}\ndevice: cpu"
    )
    editor = easyeditor.BaseEditor.from_hparams(FEHyperParams.from_hparams(tmp_path / "fe.yaml"))
    before = weights_of(editor.model)
    (metric,), _, originals = editor.edit(
        RELATION["prompt"], "Vienna", subject="Brill", old_prompt=RELATION["old_prompt"]
    )
    assert "retention" in metric["post"] and originals and same_weights(editor.model, before)


def test_the_hosts_stock_lora_yaml_loads(easyeditor):
    hparams = load_hparams(f"{os.environ['EASYEDIT_HOME']}/hparams/LoRA/gpt2-xl.yaml")
    assert hparams.alg_name == hparams_for("easyedit:LoRA", "gpt2").alg_name == "LoRA"


def test_our_statistics_serve_a_plain_host_script(easyeditor, gpt2_folder, tmp_path):
    ours = RelationEditor(gpt2_folder, "memit", stats_dir=tmp_path, v_num_grad_steps=2, **QUICK)
    named = ours.edit(CASES, evaluate=False).statistics
    hparams = easyeditor.MEMITHyperParams.from_hparams(
        f"{os.environ['EASYEDIT_HOME']}/hparams/MEMIT/gpt2-xl"
    )
    vars(hparams).update(named, model_name=str(gpt2_folder), device="cpu", stats_dir=str(tmp_path))
    vars(hparams).update(layers=[1, 2], v_loss_layer=3, v_num_grad_steps=2)
    *_, originals = easyeditor.BaseEditor.from_hparams(hparams).edit(
        "Ur is in", "Peru", subject="Ur"
    )
    assert len(originals) == 2
