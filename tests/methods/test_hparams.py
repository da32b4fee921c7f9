from copy import deepcopy

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from easyedit_relation import (
    FEHyperParams,
    InputError,
    SPaEditHyperParams,
    hparams_for,
    load_hparams,
)
from easyedit_relation.engine.anatomy import anatomy_of, default_layers
from easyedit_relation.methods.table import HPARAMS, METHODS, method_name

#: The type and depth of each model that has YAMLs.
MODELS = {
    "gpt2": ("gpt2", 12),
    "gpt2-medium": ("gpt2", 24),
    "gpt2-xl": ("gpt2", 48),
    "gpt-j-6B": ("gptj", 28),
    "llama3-8b": ("llama", 32),
    "mistral-7b": ("mistral", 32),
    "qwen2.5-7b": ("qwen2", 28),
    "SmolLM2-135M-Instruct": ("llama", 30),
    "llama2-7b-chat": ("llama", 32),
    "llama3.1-8b-instruct": ("llama", 32),
}


def models_of(method):
    small = ["gpt2", "SmolLM2-135M-Instruct"]
    if method.unlearns:
        return [*small, "llama3.1-8b-instruct"] if method.name == "DOGE" else []
    return list(MODELS)[:8] if method.needs_subject else [*small, "gpt2-xl", "llama2-7b-chat"]


@pytest.fixture
def load(tmp_path):
    def from_text(text, loader=SPaEditHyperParams.from_hparams):
        (tmp_path / "mine.yaml").write_bytes(text.encode())
        return loader(tmp_path / "mine")

    return from_text


@pytest.mark.parametrize("name", MODELS)
def test_every_method_has_a_yaml_that_fits_the_architecture(name):
    model_type, depth = MODELS[name]
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(model_type, num_hidden_layers=depth)
        )
    for method in [method for method in METHODS if name in models_of(method)]:
        hparams = method.from_hparams(HPARAMS / method.name / name)
        anatomy = anatomy_of(model, rewrite_module_tmp=hparams.rewrite_module_tmp)
        for layer in hparams.layers or []:
            assert model.get_submodule(anatomy.rewrite_module_tmp.format(layer)).weight.ndim == 2
        assert hparams_for(method.name, hparams.model_name).layers == hparams.layers


def test_a_model_without_a_yaml_gets_early_middle_layers():
    assert [default_layers(n) for n in (2, 12, 48)] == [[0], [3, 4, 5], [12, 13, 14, 15, 16]]
    assert hparams_for("SPaEdit+FE", "someone/unknown").layers is None


def test_a_yaml_as_people_save_it(load):
    text = "\ufeff# mine\r\nALG_NAME: spaedit\r\n\r\nv_lr: 5e-1\r\n"
    text += "l2: 3\r\nP_loc: x\r\nlayers: [4, 3]\r\n"
    assert load(text) == SPaEditHyperParams(v_lr=0.5, L2=3, layers=[3, 4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v_num_grad_step: 3", "mine.yaml: unknown setting .* did you mean 'v_num_grad_steps'"),
        ("v_lr: fast", "v_lr: Input should be a valid number"),
        ("v_lr: .nan", "v_lr: Input should be a finite number"),
        ("alg_name: ROME", "alg_name is 'ROME'"),
        ("v_lr: 1\nv_lr: 2", "line 2: v_lr is set twice"),
        ("layers: [1", "not valid YAML"),
        ("", "expected lines"),
        ("layers: " + "[" * 5000, "levels"),
        ("a: &a 1\nb: [" + "*a, " * 99 + "]", "aliases"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_yaml_is_refused_with_its_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(InputError, match="did you mean 'layers'"):
        SPaEditHyperParams(layer=[1])
    with pytest.raises(InputError, match="did you mean 'gamma'"):
        FEHyperParams(gama=0.5)
    with pytest.raises(InputError, match="did you mean 'spaedit'"):
        hparams_for("spedit+fe", "gpt2")


def test_fe_reads_and_writes_its_editors_settings(load, tmp_path):
    (tmp_path / "base.yaml").write_text("alg_name: RECT\nmodel_name: m\nlayers: [2]")
    hparams = load("alg_name: FE\neditor: base.yaml\ngamma: 0.3\nbatch_size: 7", load_hparams)
    hparams.device = "cpu:0"
    assert (method_name(hparams), hparams.model_name, hparams.layers) == ("rect+fe", "m", [2])
    assert (hparams.editor.batch_size, deepcopy(hparams).editor.device) == (7, "cpu:0")
    with pytest.raises(InputError, match="cannot be FE's editor"):
        load("alg_name: FE\neditor: mine.yaml", load_hparams)


def test_a_yaml_for_another_method_than_the_one_named_is_refused():
    with pytest.raises(InputError, match="sets up rect, but the method is spaedit"):
        hparams_for("spaedit", "gpt2", HPARAMS / "RECT/gpt2.yaml")
