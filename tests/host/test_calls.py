"""The keywords of the host's calls, and the names that it may be imported under."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from easyedit_relation import InputError, last_batch, register
from tests.tiny import quick, same_weights, weights_of

CALLS = ["edit", "batch_edit", "edit_requests", "generate_edit"]
REQUEST = {"prompt": "Ur is in", "subject": "Ur", "target_new": "Peru", "ground_truth": None}


@pytest.fixture
def editor(easyeditor, model_folder):
    register()
    return easyeditor.BaseEditor.from_hparams(quick("ft-m", model_name=str(model_folder)))


def call(editor, name, **options):
    if name == "edit_requests":
        return editor.edit_requests([dict(REQUEST)], verbose=False, **options)
    return getattr(editor, name)(["Ur is in"], ["Peru"], subject=["Ur"], verbose=False, **options)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("keyword", ["old_prompts", "sequential", "locality", "colour"])
def test_an_unknown_keyword_is_refused_by_name(editor, name, keyword):
    before = weights_of(editor.model)
    with pytest.raises(InputError, match=f"unknown keyword of {name} '{keyword}'; did you mean"):
        call(editor, name, sequential_edit=True, **{keyword: ["Ur was in"]})
    assert same_weights(editor.model, before)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("edit_requests", {"old_prompt": ["Ur was in"]}),
        ("batch_edit", {"pre_file": "pre.json"}),
        ("edit", {"eval_metric": "perplexity"}),
        ("edit", {"requests": [REQUEST]}),
    ],
)
def test_a_keyword_that_this_call_would_not_use_is_refused(editor, name, options):
    with pytest.raises(InputError, match=next(iter(options))):
        call(editor, name, **options)


@pytest.mark.parametrize(
    "slip", ["old_prompts", "prompt_old", "contexts", "rephrase_prompts", "locality_inputs"]
)
def test_a_misspelt_field_of_a_request_is_refused(editor, slip):
    with pytest.raises(InputError, match=rf"record 2 \('Ur'\): unknown field '{slip}'"):
        editor.edit_requests([REQUEST, {**REQUEST, slip: "Ur was in"}])


def test_fields_of_the_users_own_stay(editor):
    own = dict.fromkeys(["case_id", "subject_id", "target_true", "question", "rephrase"], "x")
    (metric,), *_ = editor.edit_requests([REQUEST | own])
    assert metric["requested_rewrite"] == REQUEST | own


def test_the_keywords_of_the_hosts_scripts_work(editor, tmp_path):
    options = {"train_ds": None, "keep_original_weight": True, "test_generation": False}
    options |= {"loc_prompts": ["Who?"], "target_neg": ["Iraq"], "eval_metric": "token em"}
    (metric,), *_ = call(editor, "edit", pre_edit=None, pre_file=tmp_path / "pre.json", **options)
    assert metric["requested_rewrite"]["loc_prompt"] == "Who?" and (tmp_path / "pre.json").exists()
    (metric,), *_ = call(editor, "edit", pre_edit=[{"pre": {"rewrite_acc": [0.25]}}])
    assert metric["pre"]["rewrite_acc"] == [0.25]
    (metric,), *_ = editor.generate_edit("unused", "unused", requests=[REQUEST])
    assert metric["requested_rewrite"] == REQUEST


@pytest.mark.parametrize("name", ["edit", "batch_edit", "generate_edit"])
def test_further_wordings_and_names_reach_the_method(editor, name):
    lists = {"aliases": [["Urim"]], "training_prompts": [["Ur lies in"]], "questions": [["Ur?"]]}
    call(editor, name, sequential_edit=True, **lists)
    (request,) = last_batch(editor.model).requests
    assert (request.aliases, request.training_prompts) == (("Urim",), ("Ur lies in",))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("sequential", [False, True])
def test_keep_original_weight_keeps_nothing_and_says_so(editor, name, sequential, caplog):
    before = weights_of(editor.model)
    call(editor, name, keep_original_weight=False, sequential_edit=sequential)
    assert same_weights(editor.model, before) != sequential
    assert caplog.text.count("sequential_edit=True") == (not sequential)


@pytest.mark.parametrize(
    ("launcher", "loader"),
    [
        ([], "from easyedit_relation import FTMHyperParams as Loader"),
        (["-m", "easyedit_relation", "launch"], "Loader = host.ROMEHyperParams"),
    ],
    ids=["python", "launch"],
)
def test_the_host_may_be_imported_under_a_prefix(
    easyeditor, model_folder, tmp_path, launcher, loader
):
    (tmp_path / "EasyEdit").symlink_to(Path(os.environ["EASYEDIT_HOME"]).resolve())
    (tmp_path / "ours.yaml").write_text(f"alg_name: FT-M\nmodel_name: {model_folder}")
    (tmp_path / "script.py").write_text(
        f"import EasyEdit.easyeditor as host\n{loader}\n"
        "editor = host.BaseEditor.from_hparams(Loader.from_hparams('ours.yaml'))\n"
        "(metric,), *_ = editor.edit('Ur is in', 'Peru', subject='Ur', old_prompt='Ur was in')\n"
        "assert 'retention' in metric['post']"
    )
    subprocess.run([sys.executable, *launcher, "script.py"], cwd=tmp_path, check=True)
