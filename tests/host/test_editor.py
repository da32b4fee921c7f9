"""Our methods inside the real host's BaseEditor."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from easyedit_relation import (
    InputError,
    ReEditBenchDataset,
    RelationEditor,
    apply_to_model,
    last_batch,
    read_cases,
    register,
)
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.host.access import need
from easyedit_relation.methods.table import HPARAMS, METHODS
from tests.tiny import CASES, quick, same_weights, weights_of

PROBED = [
    {
        **case,
        "new_paraphrases": [f"So {case['new_prompt']}"],
        "neighbours": [{"prompt": "Ur is in", "answer": "Iraq"}],
    }
    for case in CASES
]


@pytest.fixture
def host_editor(easyeditor, gpt2_folder):
    def make(method, **settings):
        register()
        settings = {"model_name": str(gpt2_folder), **settings}
        return easyeditor.BaseEditor.from_hparams(quick(method, **settings))

    return make


def call(editor, name, cases=PROBED, **options):
    found = read_cases(cases, batch_size=1)
    if name == "edit_requests":
        return editor.edit_requests(found.host_requests(), verbose=False, **options)
    return getattr(editor, name)(**found.edit_arguments(), verbose=False, **options)


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize("name", ["edit", "batch_edit", "edit_requests"])
@pytest.mark.parametrize("method", ["spaedit+fe", "relink", "ice"])
def test_each_call_edits_scores_and_restores(host_editor, method, name, sequential):
    editor = host_editor(method)
    before = weights_of(editor.model)
    metrics, model, _ = call(editor, name, sequential_edit=sequential)

    for case, metric in zip(PROBED, metrics, strict=True):
        assert metric["requested_rewrite"]["old_prompt"] == case["old_prompt"]
        for phase in ("pre", "post"):
            assert {"rewrite_acc", "success", "generalization", "specificity"} <= metric[
                phase
            ].keys()
    json.dumps(metrics)
    assert same_weights(model, before) != sequential
    sizes = [len(batch.requests) for batch in Ledger.of(model).batches]
    assert sizes == ([] if not sequential else [2] if name == "batch_edit" else [1, 1])
    assert editor.hparams.batch_size == 100


@pytest.mark.parametrize("method", [method.name for method in METHODS if not method.unlearns])
def test_the_host_gets_the_same_weights_as_a_direct_call(host_editor, method):
    editor, direct = host_editor(method), host_editor(method)
    call(editor, "batch_edit", CASES[:1], sequential_edit=False)
    call(editor, "batch_edit", sequential_edit=True)
    apply_to_model(direct.model, direct.tok, read_cases(CASES).requests(), direct.hparams)
    assert same_weights(editor.model, weights_of(direct.model))


@pytest.mark.parametrize("name", ["edit", "batch_edit"])
@pytest.mark.parametrize("method", ["doge", "ice"])
def test_requests_need_no_subject_and_the_weights_come_back(host_editor, method, name):
    editor = host_editor(method)
    before, arguments = weights_of(editor.model), (["Ur is in", "Brill is by"], ["Peru", "a river"])
    getattr(editor, name)(*arguments, verbose=False)
    assert same_weights(editor.model, before)
    getattr(editor, name)(*arguments, verbose=False, sequential_edit=True)
    assert not same_weights(editor.model, before)


def test_our_token_accuracies_are_the_hosts(host_editor):
    facts = [
        {
            "src": f"Where is {subject}?",
            "subject": subject,
            "alt": "New South Wales",
            "rephrase": f"In which land is {subject}?",
            "answers": ["Iraq"],
            "loc": f"who named {subject}",
            "loc_ans": "King Alfred the Great",
        }
        for subject in ("Ur", "Brill", "Corfe")
    ]
    host = host_editor("ft-m", lr=0.02, norm_constraint=False, num_steps=40)
    metrics, model, _ = call(host, "batch_edit", facts, sequential_edit=True)
    ours = RelationEditor(model, tokenizer=host.tok, generation_tokens=0).evaluate(facts).cases
    for case, metric in zip(ours, metrics, strict=True):
        scores, post = case["after"]["scores"], metric["post"]
        assert scores["edit_success"] == pytest.approx(post["rewrite_acc"])
        assert scores["rephrase_success"] == pytest.approx(post["rephrase_acc"])
        assert scores["locality"] == pytest.approx(post["locality"]["neighborhood_acc"])
    assert any(case["after"]["scores"]["edit_success"] > [0] for case in ours)


def test_context_reaches_the_method(host_editor):
    editor = host_editor("ice")
    editor.edit("Ur is in", "Peru", subject="ur", context=["Ur moved."], sequential_edit=True)
    assert last_batch(editor.model).requests[0].context == ("Ur moved.",)


@pytest.mark.parametrize("method", ["spaedit", "relink", "ice"])
def test_the_hosts_hooks_are_used(method, host_editor, monkeypatch):
    editor, nethook = host_editor(method), need("util.nethook")
    traced, close = [], nethook.TraceDict.close
    monkeypatch.setattr(nethook.TraceDict, "close", lambda self: traced.append(close(self)))
    editor.edit("Ur is in", "Peru", subject="ur", sequential_edit=True)
    assert traced


@pytest.mark.parametrize("name", ["edit", "batch_edit"])
def test_a_bad_last_request_stops_the_call_before_the_first_edit(host_editor, name):
    editor = host_editor("spaedit", batch_size=1)
    before = weights_of(editor.model)
    with pytest.raises(InputError, match=r"record 2 \('Zed'\)"):
        getattr(editor, name)(
            ["Ur is in"] * 2, ["Peru"] * 2, subject=["Ur", "Zed"], sequential_edit=True
        )
    assert same_weights(editor.model, before)


def test_a_model_that_the_host_does_not_know_loads_in_half_precision(host_editor, model_folder):
    editor = host_editor("spaedit", model_name=str(model_folder), fp16=True)
    _, model, originals = call(editor, "edit", sequential_edit=True)
    assert model.dtype == torch.float16 and len(originals) == 2


def test_registering_twice_changes_nothing_and_spares_the_built_in_methods(easyeditor, gpt2_folder):
    register()
    edit = easyeditor.BaseEditor.edit
    register()
    assert easyeditor.BaseEditor.edit is edit
    assert need("util.alg_dict:DS_DICT")["reeditbench"] is ReEditBenchDataset

    hparams = easyeditor.FTHyperParams.from_hparams(
        f"{os.environ['EASYEDIT_HOME']}/hparams/FT/gpt2-xl"
    )
    hparams.model_name, hparams.device, hparams.num_steps = str(gpt2_folder), "cpu", 1
    editor = easyeditor.BaseEditor.from_hparams(hparams)
    with pytest.raises(AssertionError, match="batch_size"):
        editor.edit(["Ur is in"], ["Peru"])
    (metric,), *_ = editor.batch_edit(["Ur is in"], ["Peru"], old_prompt=["Ur was in"])
    assert "old_prompt" not in metric["requested_rewrite"] and "success" not in metric["post"]


def test_a_host_that_lacks_something_is_named(easyeditor, monkeypatch):
    monkeypatch.delattr(need("editors.editor"), "_prepare_requests")
    with pytest.raises(InputError, match=r"no easyeditor\.editors\.editor\._prepare_requests"):
        register()


def test_loading_a_yaml_registers_when_the_plugin_is_imported_first(easyeditor):
    script = (
        "from easyedit_relation import SPaEditHyperParams\n"
        "from easyeditor.util.alg_dict import ALG_DICT\n"
        "assert 'SPaEdit' not in ALG_DICT\n"
        f"SPaEditHyperParams.from_hparams({str(HPARAMS / 'SPaEdit/gpt2')!r})\n"
        "assert 'SPaEdit' in ALG_DICT"
    )
    path = os.pathsep.join([os.environ["PYTHONPATH"], os.environ["EASYEDIT_HOME"]])
    subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": path}, check=True
    )


def test_a_stock_script_runs_with_our_yaml(easyeditor, gpt2_folder, tmp_path):
    record = {"src": "Where is Ur?", "rephrase": "Ur is where?", "alt": "Peru", "subject": "Ur"}
    record |= {
        "loc": "Who?",
        "loc_ans": "Ada",
        "portability": {"New Question": "Q?", "New Answer": "A"},
    }
    (tmp_path / "zsre_mend_eval_portability_gpt4.json").write_text(json.dumps([record]))
    (tmp_path / "ours.yaml").write_text(
        f"alg_name: SPaEdit\nmodel_name: {gpt2_folder}\nv_num_grad_steps: 2"
    )
    script = Path(os.environ["EASYEDIT_HOME"], "examples/run_zsre_llama2.py")
    options = "--editing_method ROME --hparams_dir ours.yaml --data_dir . --metrics_save_dir ."
    command = [sys.executable, "-m", "easyedit_relation", "launch", script, *options.split()]
    subprocess.run(command, cwd=tmp_path, check=True)
    (metric,) = json.loads((tmp_path / "ROME_results.json").read_text())
    assert "rewrite_acc" in metric["post"]
