import json
import subprocess
import sys

import pytest

from easyedit_relation.cli.main import main
from easyedit_relation.report.report import Report
from tests.tiny import CASES


@pytest.fixture
def run(cases_file, model_folder, tmp_path):
    def command(name, *options, out="out"):
        files = [cases_file, "--model", model_folder, "--out", tmp_path / out]
        return main([name, *map(str, [*files, *options])])

    return command


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "easyedit_relation", "edit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--model" in result.stdout and "torch" not in result.stderr


def test_evaluating_a_saved_edit_repeats_its_scores(run, tmp_path, capsys):
    assert (
        run("edit", "--method", "SPaEdit+FE", "--batch-size", 1, "--set", "use_chat_template=true")
        == 0
    )
    assert "Ada Lane now coaches" in " ".join(capsys.readouterr().out.split())
    assert run("evaluate", "--edit", tmp_path / "out", out="scores") == 0
    edited, scored = report_in(tmp_path / "out"), report_in(tmp_path / "scores")
    assert (tmp_path / "out/adapter/adapter_config.json").exists()
    assert edited["summary"]["after"] == scored["summary"]["after"] != scored["summary"]["before"]
    assert [case["subject"] for case in edited["cases"]] == ["Ada Lane", "Brill"]
    assert {"statistics", "edit", "score"} <= edited["seconds"].keys()


def test_a_folder_with_a_result_is_kept_unless_told_otherwise(run, tmp_path, capsys):
    assert run("edit", "--no-eval", "--method", "rect") == 0
    (tmp_path / "out/notes.txt").write_text("mine")
    assert run("edit", "--no-eval") == 2
    assert "already holds report.json" in capsys.readouterr().err
    assert run("edit", "--no-eval", "--overwrite") == 0
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"adapter", "edit.safetensors", "report.json", "notes.txt"}


def test_a_failed_save_loses_nothing(run, tmp_path, monkeypatch):
    run("edit", "--no-eval", "--method", "alphaedit")
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Report, "save", full_disk)
    assert run("edit", "--no-eval", "--overwrite", "--method", "memit") == 2
    assert {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")} == before


def test_a_bad_record_stops_the_run_or_is_listed(run, cases_file, tmp_path, capsys):
    marked_up = {**CASES[1], "old_prompt": "[/bold] {x} <b> Brill is"}
    cases_file.write_text(json.dumps([{**CASES[0], "subject": "Zed"}, marked_up]))
    assert run("evaluate") == 2
    assert "cases.jsonl: record 1 ('Zed')" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert run("evaluate", "--skip-invalid") == 0
    assert "[/bold] {x} <b>" in capsys.readouterr().out
    assert [case["status"] for case in report_in(tmp_path / "out")["cases"]] == [
        "skipped",
        "scored",
    ]


def test_a_method_that_fails_is_a_row_that_says_why(run, tmp_path):
    (tmp_path / "bad.yaml").write_text("alg_name: RECT\nlayers: [99]")
    assert run("compare", "--methods", f"rect={tmp_path / 'bad.yaml'},alphaedit") == 0
    unedited, failed, worked = json.loads((tmp_path / "out/comparison.json").read_text())["rows"]
    assert "layer 99 is out of range" in failed["error"]
    assert worked["metrics"]["perplexity"] != unedited["metrics"]["perplexity"]
    assert worked["seconds"] > 0 and worked["peak_memory_bytes"] > 0
    assert "| rect | failed: InputError" in (tmp_path / "out/comparison.md").read_text()
