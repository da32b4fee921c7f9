"""Options that would do nothing, and damaged input, end with status 2 and the cause."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from easyedit_relation.cli.main import main
from tests.tiny import FORGET, REQUESTS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("edit --no-eval --tasks sst2", "--tasks has no use with --no-eval"),
        ("edit --no-eval --set superficial=true", "--set superficial has no use"),
        ("edit --task-limit 5", "--task-limit needs --tasks"),
        ("edit --judge gpt2", "--judge goes only with facts"),
        ("edit --seed 1 --set seed=2", "--seed and --set seed are both given"),
        ("edit --set model=other", "--set model: not a setting"),
        ("analyse --parts keys --trials 3", "--trials goes only with"),
        ("compare --methods rect,rect", "rect is named twice"),
        ("compare --methods rect=", "no YAML follows rect="),
        ("compare --methods rect=missing.yaml", "missing.yaml"),
        ("compare --methods rect,ice --set gama=1", "unknown setting 'gama'"),
        ("compare --methods ice --corpus text.txt", "mom2_dataset"),
    ],
)
def test_an_option_of_no_use_is_refused(line, message, refused):
    assert message in refused(*line.split())


@pytest.mark.parametrize(
    "option", ["--hard 1", "--alone", "--use-replacement", "--superficial", "--batch-size 2"]
)
def test_an_option_of_editing_is_refused_with_a_forget_set(option, refused, cases_file):
    cases_file.write_text(json.dumps(FORGET))
    message = refused("compare", "--methods", "npo", *option.split())
    assert f"{option.split()[0]} goes only with cases to edit" in message


def test_the_methods_of_a_table_share_one_way_of_scoring(refused, tmp_path):
    (tmp_path / "chat.yaml").write_text("alg_name: RECT\nuse_chat_template: true")
    message = refused("compare", "--methods", f"memit,rect={tmp_path / 'chat.yaml'}")
    assert "use_chat_template is False for memit, True for rect" in message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build a.jsonl --verdicts r.csv --size 3 --out set", "--size has no use with --verdicts"),
        ("build a.csv --workers 3 --out set", "--workers needs"),
        ("demo --overwrite --set device=cuda:99", "--overwrite needs --out"),
    ],
)
def test_other_commands_refuse_options_of_no_use(line, message, capsys):
    assert main(line.split()) == 2 and message in capsys.readouterr().err


def test_a_second_forget_set_is_not_dropped(run, cases_file, capsys):
    with pytest.raises(SystemExit):
        run("unlearn", "--forget", cases_file)
    assert "--forget: is given twice" in capsys.readouterr().err


def truncate(path):
    path.write_bytes(path.read_bytes()[:-60])


def drop_tokenizer(folder):
    for path in folder.glob("tokenizer*"):
        path.unlink()


def drop_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["transformer.ln_f.weight"]
    save_file(weights, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: truncate(folder / "model.safetensors"), "damaged or truncated"),
        (lambda folder: truncate(folder / "tokenizer.json"), "the tokenizer does not load"),
        (drop_tokenizer, "save the tokenizer beside the model"),
        (drop_weight, "lack transformer.ln_f.weight"),
    ],
)
def test_a_damaged_model_is_refused(damage, message, run, model_folder, tmp_path, capsys):
    damage(shutil.copytree(model_folder, tmp_path / "damaged"))
    assert run("evaluate", "--model", tmp_path / "damaged") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("device", ["mps", "xpu", "hpu", "meta"])
def test_a_device_that_is_not_there_is_refused(device, run, capsys):
    if device == "mps" and torch.backends.mps.is_available():
        pytest.skip("this machine has one")
    assert run("evaluate", "--set", f"device={device}") == 2
    assert f"there is no {device}" in capsys.readouterr().err


def test_a_truncated_report_is_named(run, refused, cases_file, tmp_path):
    cases_file.write_text(json.dumps(REQUESTS[2:]))
    assert run("edit", "--no-eval", "--method", "ft-m") == 0
    truncate(tmp_path / "out/report.json")
    message = refused("evaluate", "--edit", tmp_path / "out", out="scores")
    assert "report.json: damaged or truncated" in message
