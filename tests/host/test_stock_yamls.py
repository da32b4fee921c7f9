"""The YAMLs in EasyEdit's checkout, for its editors and for our counterparts."""

import os
from pathlib import Path

import pytest
import yaml

from easyedit_relation import InputError, RelationEditor, apply_to_model, hparams_for
from easyedit_relation.engine.statistics import Statistics
from easyedit_relation.methods.table import method_name
from tests.methods.test_settings import YAMLS
from tests.tiny import CASES, REQUESTS, same_weights, tiny_model, weights_of

COUNTERPARTS = {"AlphaEdit": "alphaedit", "MEMIT": "memit", "ROME": "rome", "FT": "ft-l"}


@pytest.fixture
def stock(easyeditor):
    return Path(os.environ["EASYEDIT_HOME"], "hparams")


@pytest.mark.parametrize("fe", ["", "+fe"])
def test_all_of_them_load_with_their_values(stock, fe):
    paths = [path for editor in COUNTERPARTS for path in (stock / editor).glob("*.yaml")]
    # So many at commit 14cea82. Those that EasyEdit adds must load too.
    assert len(paths) >= 46
    for path in paths:
        editor, written = path.parent.name, yaml.safe_load(path.read_text())
        theirs = hparams_for(f"easyedit:{editor}{fe}", "any", path)
        ours = hparams_for(COUNTERPARTS[editor] + fe, "any", path)
        masked = written.get("objective_optimization") == "target_new"
        counterpart = "ft-m" if masked else COUNTERPARTS[editor]
        assert method_name(ours) == counterpart + fe
        assert method_name(theirs) == f"easyedit:{editor}{fe}".casefold()
        assert ours.layers == theirs.layers == written["layers"]
        rate = "lr" if editor == "FT" else "v_lr"
        assert getattr(ours, rate) == float(written[rate])
        if editor == "FT":
            assert method_name(hparams_for("ft-m" + fe, "any", path)) == counterpart + fe


@pytest.mark.parametrize("theirs", [False, True])
@pytest.mark.parametrize("editor", COUNTERPARTS)
def test_they_run(stock, gpt2_folder, tmp_path, editor, theirs):
    settings = {"layers": [1], "device": "cpu", "num_steps": 2}
    if editor != "FT":
        settings = {"layers": [1], "device": "cpu", "v_loss_layer": 3, "v_num_grad_steps": 2}
        settings |= {"stats_dir": tmp_path, "mom2_dataset": "self-sampled", "mom2_n_samples": 8}
    method = f"easyedit:{editor}" if theirs else COUNTERPARTS[editor]
    ours = RelationEditor(gpt2_folder, method, stock / editor / "gpt2-xl.yaml", **settings)
    before = weights_of(ours.model)
    ours.edit(CASES[:1], evaluate=False)
    assert not same_weights(ours.model, before)


@pytest.mark.parametrize(
    ("editor", "name", "architecture"),
    [("FT", "ft_weight_suffix", "llama"), ("MEMIT", "memit_stock_name", "gpt2")],
)
def test_a_short_yaml_gets_the_stock_values(easyeditor, tokenizer, editor, name, architecture):
    hparams = hparams_for(f"easyedit:{editor}", "tiny", YAMLS / f"{name}.yaml")
    hparams.update(layers=[1], **{"num_steps" if editor == "FT" else "v_num_grad_steps": 2})
    model = tiny_model(architecture)
    _, changed = apply_to_model(model, tokenizer, REQUESTS[:1], hparams, return_orig_weights=True)
    assert [".1.mlp." in name for name in changed] == [True]


def test_the_hosts_rome_reads_no_statistics_without_the_adjustment(
    easyeditor, model, tokenizer, monkeypatch
):
    monkeypatch.setattr(Statistics, "shelf", lambda *_: pytest.fail("statistics were looked for"))
    hparams = hparams_for("easyedit:ROME", "tiny", YAMLS / "rome_stock_key.yaml")
    hparams.extra |= {"mom2_adjustment": False, "v_num_grad_steps": 2}
    hparams.layers = [1, 2]
    _, changed = apply_to_model(model, tokenizer, REQUESTS[:1], hparams, return_orig_weights=True)
    assert len(changed) == 2


@pytest.mark.parametrize(
    ("editor", "name", "value"),
    [
        ("MEMIT", "mom2_adjustment", False),
        ("MEMIT", "layer_selection", "random"),
        ("MEMIT", "precision", "bfloat16"),
        ("MEMIT", "v_num_grad_step", 3),
        ("FT", "kl_factor", 0.5),
        ("FT", "mom2_dataset", "wikitext"),
        ("LoRA", "norm_constraint", 5e-4),
    ],
)
def test_what_the_hosts_editor_would_ignore_is_refused(easyeditor, editor, name, value):
    with pytest.raises(InputError, match=name):
        setattr(hparams_for(f"easyedit:{editor}", "tiny"), name, value)


@pytest.mark.parametrize("editor", ["MEMIT", "ROME"])
def test_the_hosts_editors_get_the_prefixes_that_fit(easyeditor, model, tokenizer, editor):
    hparams = hparams_for(f"easyedit:{editor}", "tiny")
    hparams.mom2_n_samples, hparams.extra = 8, hparams.extra | {"v_num_grad_steps": 2}
    request = {"prompt": "It" + " the" * 115 + " Ur is in", "subject": "Ur", "target_new": "the"}
    before = weights_of(model)
    apply_to_model(model, tokenizer, [request], hparams)
    assert not same_weights(model, before) and all(p.isfinite().all() for p in model.parameters())
