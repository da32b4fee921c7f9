"""Our files against real EasyEdit code that any machine can have: its release on PyPI."""

import json
import os
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest
import torch

from easyedit_relation import SPaEditHyperParams, apply_to_model
from easyedit_relation.engine.moments import Moment, load_moment, save_moment, stored_fingerprint
from easyedit_relation.methods.table import HPARAMS
from tests.tiny import REQUESTS, quick, same_weights, tiny_model, weights_of


def util(name):
    """One module alone, because the release's package does not import on transformers 5."""
    if not (home := os.environ.get("EASYEDIT_RELEASE") or os.environ.get("EASYEDIT_HOME")):
        pytest.skip("neither EASYEDIT_RELEASE nor EASYEDIT_HOME names a copy of EasyEdit")
    spec = spec_from_file_location(name, Path(home, "easyeditor/util", f"{name}.py"))
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_statistics_pass_in_both_directions(tmp_path):
    stats, keys = util("runningstats"), torch.randn(50, 8)
    save_moment(tmp_path / "ours.npz", Moment(keys.T @ keys, 50), 7, "f")
    theirs = stats.CombinedStat(mom2=stats.SecondMoment())
    theirs.load_state_dict(stats.load_cached_state(str(tmp_path / "ours.npz"), {"sample_size": 7}))
    torch.testing.assert_close(theirs.mom2.moment(), keys.T @ keys / 50)

    theirs.add(keys)
    stats.save_cached_state(str(tmp_path / "theirs.npz"), theirs, {})
    assert stored_fingerprint(tmp_path / "theirs.npz") == ""
    torch.testing.assert_close(load_moment(tmp_path / "theirs.npz", 8).total, 2 * keys.T @ keys)


def test_the_hosts_hooks_can_stand_in_for_ours(tokenizer):
    for method in ("spaedit", "relink"):
        ours, _ = apply_to_model(tiny_model(), tokenizer, REQUESTS, quick(method))
        tracer = util("nethook").TraceDict
        theirs, _ = apply_to_model(tiny_model(), tokenizer, REQUESTS, quick(method), tracer=tracer)
        assert same_weights(theirs, weights_of(ours))


def test_our_settings_fill_a_class_of_the_hosts(tmp_path):
    @dataclass
    class Theirs(util("hparams").HyperParams):
        alg_name: str
        layers: list
        v_lr: float
        batch_size: int

    ours = SPaEditHyperParams.from_hparams(HPARAMS / "SPaEdit/gpt2").to_dict()
    (tmp_path / "h.json").write_text(json.dumps({k: ours[k] for k in Theirs.__dataclass_fields__}))
    assert Theirs.from_json(tmp_path / "h.json") == Theirs("SPaEdit", [3, 4, 5], 0.5, 100)
    written = {"v_lr": "5e-1", "nullspace_threshold": "2e-2"}
    parsed = Theirs.construct_float_from_scientific_notation(dict(written))
    assert SPaEditHyperParams(**written) == SPaEditHyperParams(**parsed)
