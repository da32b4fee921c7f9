"""Runs that are long, killed and resumed, or shared among processes."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from easyedit_relation import InputError, RelationEditor, apply_to_model
from easyedit_relation.cli.main import main
from easyedit_relation.engine.checkpoint import Checkpoint
from easyedit_relation.engine.delta import matrix_of
from easyedit_relation.engine.ledger import MAX_DENSE_BATCHES, Ledger
from tests.teamwork import results
from tests.tiny import CASES, mills, quick, restore, same_weights, tiny_model, weights_of

THREE = [*CASES, {**CASES[0], "new_prompt": "Ada Lane has left"}]


def interrupted(editor, path, monkeypatch):
    """The second batch is made, and the run dies before that is saved."""
    save = Checkpoint.save

    def save_once(checkpoint, progress):
        if progress.done > 1:
            raise KeyboardInterrupt
        save(checkpoint, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_once)
        editor.edit(THREE, checkpoint=path)


@pytest.mark.parametrize("method", ["relink", "spaedit+fe", "prune", "ice"])
def test_a_resumed_run_ends_as_an_unbroken_one(method, model_folder, tmp_path, monkeypatch):
    whole, broken, resumed = (
        RelationEditor(model_folder, hparams=quick(method, batch_size=1)) for _ in range(3)
    )
    interrupted(broken, tmp_path / "state", monkeypatch)
    expected, report = whole.edit(THREE), resumed.edit(THREE, checkpoint=tmp_path / "state")
    assert same_weights(resumed.model, weights_of(whole.model))
    assert (report.summary, report.timeline) == (expected.summary, expected.timeline)
    assert (
        len(Ledger.of(resumed.model).batches[-1].requests)
        == 1
        == len(Ledger.of(resumed.model).batches[1].requests)
    )


@pytest.mark.parametrize(
    ("cases", "settings", "seed", "message"),
    [
        (THREE[::-1], {}, 0, "differs in cases"),
        (THREE, {"L2": 3}, 0, "differs in L2"),
        (THREE, {}, 1, "another base model"),
    ],
)
def test_another_runs_state_is_refused(
    cases, settings, seed, message, tokenizer, tmp_path, monkeypatch
):
    def editor(seed=0, **settings):
        return RelationEditor(
            tiny_model(seed=seed),
            None,
            quick("alphaedit", batch_size=1, **settings),
            tokenizer=tokenizer,
        )

    interrupted(editor(), tmp_path / "state", monkeypatch)
    with pytest.raises(InputError, match=message):
        editor(seed, **settings).edit(cases, checkpoint=tmp_path / "state")


@pytest.mark.parametrize(
    ("method", "count", "size"),
    [("spaedit", 300, 1), *((m, 300, 100) for m in ("spaedit", "ice"))]
    + [(m, 6, 1) for m in ("relink", "memit+fe", "rect", "prune", "nse", "rome", "ice")],
)
def test_final_scores_cover_every_earlier_edit(method, count, size, model, tokenizer):
    hparams = quick(method, batch_size=size)
    editor = RelationEditor(model, hparams=hparams, tokenizer=tokenizer, generation_tokens=0)
    report, again = editor.edit(mills(count)), editor.evaluate(mills(count))
    assert [case["after"] for case in report.cases] == [case["after"] for case in again.cases]
    points = [point["edits"] for point in report.timeline]
    assert points == list(range(0, count + 1, max(size, count // 10)))
    assert len({point["perplexity"] for point in report.timeline}) == len(points)


def test_dense_batches_are_folded_and_the_last_can_still_be_undone(model, tokenizer):
    *earlier, last = mills(2 * MAX_DENSE_BATCHES)
    for request in earlier:
        apply_to_model(model, tokenizer, [request], quick("rect"))
    before, ledger = weights_of(model), Ledger.of(model)
    keys = {name: history.matrix() for name, history in ledger.histories.items()}
    restore(model, apply_to_model(model, tokenizer, [last], quick("rect"), False, True)[1])
    assert len(Ledger.of(model).batches) == MAX_DENSE_BATCHES - 1 and same_weights(model, before)
    for name, update in ledger.delta.items():
        torch.testing.assert_close(ledger.original(name) + update.dense(), matrix_of(model, name))
        assert torch.equal(ledger.histories[name].matrix(), keys[name])


def test_a_killed_command_is_resumed_only_when_asked(model_folder, tmp_path, capsys):
    (tmp_path / "cases.json").write_text(json.dumps(mills(40)))
    command = ["edit", tmp_path / "cases.json", "--model", model_folder, "--method", "alphaedit"]
    command = [
        *map(str, command),
        "--no-eval",
        "--batch-size",
        "2",
        "--set",
        "v_num_grad_steps=3",
        "--out",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "easyedit_relation", *command, tmp_path / "out"]
    ) as process:
        while process.poll() is None and not (tmp_path / "out/unfinished.safetensors").exists():
            pass
        process.kill()
    assert main([*command, str(tmp_path / "out")]) == 2 and "--resume" in capsys.readouterr().err
    assert (
        main([*command, str(tmp_path / "out"), "--resume"])
        == main([*command, str(tmp_path / "whole")])
        == 0
    )
    resumed, whole = (load_file(tmp_path / name / "edit.safetensors") for name in ("out", "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


def test_two_processes_give_the_result_of_one(model_folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", str(port)]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    subprocess.run(
        [*launcher, "-m", "tests.teamwork", model_folder, tmp_path],
        check=True,
        env=environment,
        timeout=300,
    )

    for name, (weights, scores) in results(model_folder, tmp_path / "alone", processes=1).items():
        for rank in range(2):
            shared = load_file(tmp_path / f"{name}-{rank}.safetensors")
            torch.testing.assert_close(shared, weights, atol=2e-3, rtol=0, msg=name)
            assert json.loads((tmp_path / f"{name}-{rank}.json").read_text()) == pytest.approx(
                scores, rel=1e-2
            )
