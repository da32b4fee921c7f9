"""A batch that wrecks the model is undone. The tiny model is first taught something to lose."""

import json

import pytest
import torch

from easyedit_relation import RelationEditor, Unlearner, compare
from easyedit_relation.cli.main import main
from easyedit_relation.data.errors import DamageError
from easyedit_relation.engine.answers import Question, Reply
from easyedit_relation.engine.delta import Update
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.methods.ice.settings import FTMHyperParams
from easyedit_relation.metrics import damage
from easyedit_relation.metrics.templates import passages
from tests.tiny import FORGET, mills, quick, same_weights, tiny_model, weights_of

GENTLE = {"lr": 1e-5, "num_steps": 1, "use_chat_template": False, "batch_size": 2}
WRECKING = {"lr": 1.0, "norm_constraint": False}


@pytest.fixture(scope="module")
def reader(tmp_path_factory, tokenizer):
    model, folder = tiny_model(), tmp_path_factory.mktemp("reader")
    pairs = Prompter(tokenizer, 128).passages("", "\n".join(passages()[:4]), 128)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(10 * len(pairs)):
        tokens = torch.tensor([sum(pairs[step % len(pairs)], ())])
        optimiser.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def third_case_wrecks(monkeypatch):
    def edit(hparams, work, requests):
        own(hparams, work, requests)
        if any(request.position == 3 for request in requests):
            noise = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))
            work.write(2, Update(None, 10 * noise))

    own = FTMHyperParams.edit
    monkeypatch.setattr(FTMHyperParams, "edit", edit)


@pytest.mark.usefixtures("third_case_wrecks")
@pytest.mark.parametrize("scoring", [["--no-eval"], ["--in-use-cases=0", "--generation-tokens=0"]])
def test_the_edits_before_the_damage_are_saved(scoring, reader, tmp_path, capsys):
    (cases := tmp_path / "cases.json").write_text(json.dumps(mills(5)))
    options = [
        f"--set={name}={value:f}" if name == "lr" else f"--set={name}={value}"
        for name, value in GENTLE.items()
    ]
    command = ["edit", str(cases), f"--model={reader}", "--method=ft-m", f"--out={tmp_path}/out"]
    assert main([*command, *options, *scoring]) == 3
    assert "record 3 ('Mill 2') to record 4 ('Mill 3') was undone" in capsys.readouterr().err

    report = json.loads((tmp_path / "out/report.json").read_text())
    assert [case["status"] for case in report["cases"]][2:] == ["undone", "undone", "untried"]
    assert "its perplexity is" in report["stopped"] and report["summary"]["counts"]["cases"] == 5
    saved, expected = RelationEditor(reader, "ft-m"), RelationEditor(reader, "ft-m", **GENTLE)
    saved.load(tmp_path / "out")
    expected.edit(mills(2), evaluate=False)
    assert same_weights(saved.model, weights_of(expected.model))


def test_a_first_batch_that_wrecks_the_model_leaves_it_unedited(reader):
    editor = RelationEditor(reader, "ft-m", **GENTLE | WRECKING)
    before = weights_of(editor.model)
    report = editor.edit(mills(3))
    assert report.stopped and not editor.has_edits and same_weights(editor.model, before)
    assert "2 undone, 1 untried" in str(report)


@pytest.mark.usefixtures("third_case_wrecks")
def test_damage_can_be_kept_and_is_not_blamed_on_a_later_run(reader):
    editor = RelationEditor(reader, "ft-m", **GENTLE, undo_damage=False)
    report = editor.edit(mills(5), evaluate=False)
    assert not report.stopped and damage.DAMAGED in report.notes[0]
    editor.hparams.undo_damage = True
    later = editor.edit(mills(7)[5:], evaluate=False)
    assert not later.stopped and damage.DAMAGED in later.notes[0]


def test_small_batches_that_change_little_are_not_checked_in_full(reader, monkeypatch):
    checks, check = [], damage.check_damage
    monkeypatch.setattr(damage, "check_damage", lambda *view: checks.append(1) or check(*view))
    report = RelationEditor(reader, "ft-m", **GENTLE).edit(mills(8), evaluate=False)
    assert not report.stopped and len(checks) == 1


def test_replies_that_loop_are_past_the_limit_whatever_the_perplexity():
    looping = [Reply(Question("Why?", "?"), "Rome. Rome. Rome.")]
    sound = damage.Damage(20, 1 / 6)
    assert "'Rome. Rome. Rome.'" in damage.Damage(20, 4 / 6, looping).past_limit(sound)
    assert not damage.Damage(29, 3 / 6, looping).past_limit(sound)


def test_a_comparison_reports_the_damage_and_goes_on(reader):
    scoring = {"in_use_cases": 0, "generation_tokens": 0}
    table = compare(mills(3), reader, ["ft-m"], **GENTLE | WRECKING, **scoring)
    assert all("after" in case for case in table.rows[1].cases)
    assert f"ft-m: {damage.DAMAGED}" in table.markdown()


def test_unlearning_that_wrecks_the_model_is_undone(reader):
    unlearner = Unlearner(reader, hparams=quick("gradascent", lr=1.0))
    with pytest.raises(DamageError, match="the unlearning was undone"):
        unlearner.unlearn(FORGET, evaluate=False)
    assert not unlearner.has_edits
