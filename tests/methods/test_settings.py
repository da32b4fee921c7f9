"""No setting, key or field is taken and then ignored."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pytest
import torch

from easyedit_relation import (
    FEHyperParams,
    InputError,
    MEMITHyperParams,
    RelationEditor,
    apply_to_model,
    hparams_for,
    load_hparams,
)
from easyedit_relation.cli.main import main
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.engine.statistics import Statistics
from easyedit_relation.methods.table import method_name
from tests.tiny import CASES, FORGET, REQUESTS, quick, same_weights, tiny_model, weights_of

YAMLS = Path(__file__).with_name("yamls")


@pytest.fixture
def load(tmp_path):
    def from_text(method, text):
        (tmp_path / "mine.yaml").write_text(text)
        return hparams_for(method, "tiny", tmp_path / "mine.yaml")

    return from_text


def changed_by(hparams, model, tokenizer, requests=REQUESTS[:1]):
    return list(apply_to_model(model, tokenizer, requests, hparams, return_orig_weights=True)[1])


@pytest.mark.parametrize(
    ("method", "name", "architecture"),
    [
        ("ft-m", "ft_weight_suffix", "llama"),
        ("ft-l+fe", "ft_weight_suffix", "llama"),
        ("rome", "rome_stock_key", "gpt2"),
        ("memit", "memit_stock_name", "gpt2"),
        ("memit+fe", "memit_stock_name", "gpt2"),
    ],
)
def test_a_yaml_in_the_hosts_words_runs_our_counterpart(tokenizer, method, name, architecture):
    hparams = hparams_for(method, "tiny", YAMLS / f"{name}.yaml")
    hparams.update(**{"num_steps": 2} if "ft" in method else {"mom2_n_samples": 8, "layers": [1]})
    (changed,) = changed_by(hparams, tiny_model(architecture), tokenizer)
    assert method_name(hparams) == method and ".1.mlp." in changed


def test_the_command_takes_such_a_yaml(model_folder, cases_file, tmp_path):
    options = f"--method memit --hparams {YAMLS}/memit_stock_name.yaml --no-eval --set layers=[1]"
    options += f" --set mom2_n_samples=8 --model {model_folder} --out {tmp_path}/out"
    main(["edit", str(cases_file), *options.split()])
    assert json.loads((tmp_path / "out/report.json").read_text())["method"] == "memit"


@pytest.mark.parametrize(
    ("asked", "objective", "meant"),
    [("ft-m", "prompt_last", "ft-l"), ("ft-l", "target_new", "ft-m")],
)
def test_the_objective_of_the_hosts_ft_decides_the_method(load, asked, objective, meant, caplog):
    hparams = load(asked, f"alg_name: FT\nobjective_optimization: {objective}\nkl_factor: 0.0")
    assert method_name(hparams) == meant and meant in caplog.text


def test_rome_without_the_adjustment_writes_along_the_key(model, tokenizer, monkeypatch):
    monkeypatch.setattr(Statistics, "shelf", lambda *_: pytest.fail("statistics were looked for"))
    settings = {"layers": [1], "context_prefixes": [], "v_num_grad_steps": 3}
    settings |= {"use_chat_template": False}
    yaml = YAMLS / "rome_no_adjustment.yaml"
    RelationEditor(model, "rome", yaml, tokenizer=tokenizer, **settings).edit(CASES[:1], False)
    ((name, update),), keys = Ledger.of(model).delta.items(), []
    with model.get_submodule(name).register_forward_pre_hook(lambda _, given: keys.extend(given)):
        model(torch.tensor([tokenizer("Ada Lane").input_ids]))
    assert torch.cosine_similarity(update.dense(), keys[0][0, -1:]).abs().min() > 0.999


def test_rome_edits_each_of_its_layers(model, tokenizer):
    assert len(changed_by(quick("rome", layers=[1, 2]), model, tokenizer)) == 2


def test_rome_samples_the_prefixes_that_it_is_asked_for(model, tokenizer):
    hparams = quick("rome", context_template_length_params=[[2, 3], [25, 1]])
    editor = RelationEditor(model, hparams=hparams, tokenizer=tokenizer)
    with editor.workspace() as work:
        *short, long = (len(work.prompter.plain(p[:-2])) for p in hparams.prefixes(work))
    # Sampled bytes that are no character take more tokens once they have been decoded.
    assert short == [2, 2, 2] and 25 <= long <= 27


@pytest.mark.parametrize(
    ("method", "line"),
    [
        ("spaedit", "layer_selection: random"),
        ("spaedit", "mom2_adjustment: false"),
        ("spaedit", f"P_loc: {__file__}"),
        ("memit", "P_loc: projector.pt"),
        ("rome", "mom2_update_weight: 5"),
        ("ice", "mom2_adjustment: true"),
        ("ice", "kl_factor: 0.5"),
        ("ice", "objective_optimization: prompt_last"),
        ("ice", "mom2_dataset: wikitext"),
        ("ft-m", "mom2_n_samples: 8"),
        ("ft-m", "objective_optimization: prompt_last"),
        ("ft-m", "evaluation_type: judge"),
        ("doge", "mom2_dataset: wikitext"),
        ("gradascent", "retain_weight: 2"),
        ("rmu", "train_embeddings: true"),
    ],
    ids=lambda text: text.partition(":")[0],
)
def test_a_key_that_would_change_nothing_is_refused(load, method, line):
    with pytest.raises(InputError, match=f"mine.yaml: .*{line.partition(':')[0]}"):
        load(method, f"alg_name: {hparams_for(method, 'tiny').alg_name}\n{line}")


@pytest.mark.parametrize(
    ("method", "lines"),
    [
        ("memit", "lm_head_module: transformer.wpe"),
        ("memit", "mlp_module_tmp: transformer.h.{}.attn"),
        ("ft-m", "norm_constraint: 1e-4\nlora_rank: 2"),
        ("doge", "train_embeddings: true\nlora_rank: 2"),
    ],
)
def test_a_key_that_cannot_be_honoured_here_is_refused(load, model, tokenizer, method, lines):
    hparams = load(method, f"alg_name: {hparams_for(method, 'tiny').alg_name}\n{lines}")
    with pytest.raises(InputError, match=lines.partition(":")[0]):
        apply_to_model(model, tokenizer, REQUESTS[2:], hparams)


def test_unlearning_trains_the_embeddings_with_only_the_named_blocks(model, tokenizer):
    hparams = quick("graddiff", layers=[1], train_embeddings=True)
    changed = changed_by(hparams, model, tokenizer, FORGET)
    assert "transformer.wte.weight" in changed
    assert {name.split(".")[2] for name in changed if ".h." in name} == {"1"}


def test_ice_prints_its_divergence_when_asked(load, model, tokenizer, caplog):
    hparams = load("ice", "alg_name: FT\nprint_kl: true\nnum_steps: 2")
    with caplog.at_level(logging.INFO, "easyedit_relation"):
        changed_by(hparams, model, tokenizer)
    assert caplog.text.count("KL divergence") == 2


@pytest.mark.parametrize(
    ("method", "slip", "meant"),
    [
        ("spaedit", "v_num_grad_step", "v_num_grad_steps"),
        ("spaedit+fe", "v_num_grad_step", "v_num_grad_steps"),
        ("spaedit+fe", "gama", "gamma"),
        ("ice", "num_step", "num_steps"),
        ("doge", "evaluation", "evaluation_type"),
    ],
)
def test_a_misspelt_attribute_is_refused(method, slip, meant):
    with pytest.raises(InputError, match=f"'{slip}'; did you mean '{meant}'"):
        setattr(hparams_for(method, "tiny"), slip, 3)


def test_a_refused_update_changes_nothing():
    hparams = FEHyperParams()
    for refused in ({"gama": 1}, {"alg_name": "ROME"}, {"editor": "base.yaml"}):
        with pytest.raises(InputError, match=next(iter(refused))):
            hparams.update(seed=3, **refused)
    assert hparams == FEHyperParams()


@pytest.mark.parametrize("method", ["ice", "spaedit+fe"])
def test_the_hosts_scripts_set_their_attributes_and_the_key_stays_private(method):
    hparams = hparams_for(method, "tiny")
    hparams.evaluation_type, hparams.api_key, hparams.use_icl_examples = "LLM-judge", "k3y", False
    assert (hparams.to_dict()["evaluation_type"], hparams.api_key) == ("LLM-judge", "k3y")
    assert "k3y" not in f"{hparams!r} {hparams.to_dict()}"


def test_a_setting_that_is_gone_gets_its_upgrade_step(tmp_path):
    @dataclass(kw_only=True)
    class Newer(MEMITHyperParams):
        removed: ClassVar = {"rounds": "use v_num_grad_steps"}

    (tmp_path / "old.yaml").write_text("rounds: 2")
    for attempt in (
        lambda: Newer.from_hparams(tmp_path / "old.yaml"),
        lambda: Newer(rounds=2),
        lambda: Newer().update(rounds=2),
        lambda: setattr(Newer(), "rounds", 2),
        lambda: setattr(FEHyperParams(Newer()), "rounds", 2),
    ):
        with pytest.raises(InputError, match=r"rounds is no longer .*; use v_num_grad_steps"):
            attempt()


def test_unlearning_fills_the_placeholder_and_refuses_a_relation(model, tokenizer):
    before = weights_of(model)
    with pytest.raises(InputError, match="old_prompt"):
        apply_to_model(model, tokenizer, REQUESTS[:1], quick("graddiff"))
    assert same_weights(model, before)
    request = {"prompt": "{} is in", "subject": "Ur", "target_new": "Iraq"}
    assert quick("graddiff").parse(request, 1).prompt == "Ur is in"


def test_an_fe_yaml_takes_the_evaluators_keys(tmp_path):
    (tmp_path / "base.yaml").write_text("alg_name: RECT")
    (tmp_path / "fe.yaml").write_text("alg_name: FE\neditor: base.yaml\nevaluation_type: LLM-judge")
    assert load_hparams(tmp_path / "fe.yaml").evaluation_type == "LLM-judge"
