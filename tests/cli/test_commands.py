import json
import subprocess
import sys

import pytest

from easyedit_relation import RelationEditor, analyse
from easyedit_relation.cli.main import main
from easyedit_relation.report.report import Report
from tests.tiny import CASES, FORGET, RETAIN


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "easyedit_relation", "edit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--model" in result.stdout and "torch" not in result.stderr


def test_the_demo_shows_replies_to_edited_and_unedited_questions(
    model_folder, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("easyedit_relation.cli.arguments.DEMO_MODEL", str(model_folder))
    monkeypatch.setenv("COLUMNS", "400")
    options = f"--limit 1 --no-eval --set num_steps=1 --set undo_damage=false --out {tmp_path}/out"
    assert main(["demo", *options.split()]) == 0
    shown = capsys.readouterr().out
    assert all(topic in shown for topic in ("now Lyon", "no longer tennis", "not edited"))
    assert len(report_in(tmp_path / "out")["other_cases"]) == 1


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
    names.remove(".easyedit-relation.json")
    assert names == {"adapter", "edit.safetensors", "report.json", "report.html", "notes.txt"}


def test_a_failed_save_loses_nothing(run, tmp_path, monkeypatch):
    run("edit", "--no-eval", "--method", "alphaedit")
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.*")}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Report, "write", full_disk)
    assert run("edit", "--no-eval", "--overwrite", "--method", "memit") == 2
    assert {path: path.read_bytes() for path in before} == before
    monkeypatch.undo()
    assert run("edit", "--no-eval", "--resume", "--method", "memit") == 0
    assert report_in(tmp_path / "out")["method"] == "memit"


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


def test_facts_are_scored_with_every_edit_kept_or_each_alone(run, cases_file, tmp_path):
    probe = {"kind": [{"prompt": "Ur is in", "ground_truth": [["Iraq", "Sumer"]]}]}
    facts = [
        {
            "prompt": c["new_prompt"],
            "subject": c["subject"],
            "target_new": c["object"],
            "ground_truth": "Rome",
        }
        for c in CASES
    ]
    cases_file.write_text(
        json.dumps([{**facts[0], "portability": probe}, {**facts[1], "locality": probe}])
    )
    (tmp_path / "texts.csv").write_text(
        "target,text\nVienna,The old mill is by the river\nRome,A city"
    )
    options = ["--generation-tokens", 6, "--superficial", "--references", tmp_path / "texts.csv"]
    assert run("edit", "--method", "ice", *options) == 0
    report = report_in(tmp_path / "out")
    wanted = {
        "edit_success",
        "portability",
        "locality",
        "fluency",
        "ppl_r",
        "consistency",
        "om_wiki",
        "op_que",
    }
    assert wanted <= report["summary"]["after"].keys() and (tmp_path / "out/model").is_dir()
    assert ["locality" in case["after"]["scores"] for case in report["cases"]] == [False, True]

    assert run("compare", "--methods", "ice", "--alone", *options, out="alone") == 0
    assert "| consistency | om wiki | op wiki |" in (tmp_path / "alone/comparison.md").read_text()
    assert run("edit", "--method", "ice", "--limit", 1, *options, out="first") == 0
    _, row = json.loads((tmp_path / "alone/comparison.json").read_text())["rows"]
    assert row["cases"][0]["after"] == report_in(tmp_path / "first")["cases"][0]["after"]


def test_unlearning_is_saved_scored_again_and_compared(
    run, cases_file, model_folder, tmp_path, capsys
):
    cases_file.write_text("\n".join(map(json.dumps, FORGET)))
    (retain := tmp_path / "retain.json").write_text(json.dumps(RETAIN))
    settings = ["--retain", retain, "--set", "num_epochs=2", "--set", "min_retention=0"]
    command = [
        "unlearn",
        "--model",
        model_folder,
        "--forget",
        cases_file,
        "--out",
        tmp_path / "out",
    ]
    assert main(list(map(str, command))) == 2 and "retain: DOGE needs" in capsys.readouterr().err
    assert main(list(map(str, command + settings))) == 0
    assert run("evaluate", "--retain", retain, "--edit", tmp_path / "out", out="scores") == 0
    made, scored = report_in(tmp_path / "out"), report_in(tmp_path / "scores")
    assert made["summary"]["after"] == scored["summary"]["after"] != scored["summary"]["before"]
    assert {"forget_probability", "retain_rouge", "perplexity"} <= made["summary"]["after"].keys()
    assert len(made["cases"]) == 3 and "forget_quality is absent" in made["notes"][1]
    assert run("compare", "--methods", "npo", *settings, out="table") == 0
    assert run("edit", out="wrong") == 2 and "for `unlearn`" in capsys.readouterr().err


def test_every_analysis_gives_its_plots(run, tmp_path):
    quickly = ["--set", "v_num_grad_steps=2", "--trials", 2]
    assert run("analyse", *quickly) == 0
    plots = {plot["title"].split(",")[0]: plot for plot in report_in(tmp_path / "out")["plots"]}
    assert len(plots) == 10 and len(plots["Sensitivity to gamma"]["series"]["retention"]) == 6
    # The first case's prompts start alike, and the second's do not.
    same, different = plots["A case's old key against its new one"]["series"]["cases"]
    assert same == pytest.approx(1) and different < 0.99
    assert (tmp_path / "out/report.html").read_text().count("<img") == 10


def test_an_analysis_follows_the_seed_of_the_random_forget_target(model_folder, cases_file):
    def residuals_left(seed):
        # With the prefixes given, only the forget target depends on the seed.
        settings = {"forget_target": "random", "context_prefixes": [], "v_num_grad_steps": 2}
        editor = RelationEditor(model_folder, "spaedit+fe", seed=seed, **settings)
        return analyse(editor, cases_file, ["curriculum"]).plots[0].series["residual left"]

    assert residuals_left(0) != pytest.approx(residuals_left(1))


def test_bad_samples_stop_unlearning_or_are_listed(run, cases_file, tmp_path, capsys):
    cases_file.write_text(json.dumps([{"question": "Who?", "answer": " "}, FORGET[0]]))
    options = ["--method", "gradascent", "--set", "num_epochs=1", "--set", "min_retention=0"]
    assert run("unlearn", *options) == 2 and "record 1" in capsys.readouterr().err
    assert run("unlearn", *options, "--skip-invalid") == 0
    assert run("evaluate", "--skip-invalid", out="scores") == 0
    for name in ("out", "scores"):
        skipped, kept = report_in(tmp_path / name)["cases"]
        assert skipped["status"] == "skipped" != kept["status"]


def test_the_hard_subset_has_the_largest_residuals(run, cases_file, model_folder, tmp_path):
    editor = RelationEditor(model_folder)
    residuals = editor.difficulties(editor.read(cases_file))
    assert run("evaluate", "--hard", 1) == 0
    (case,) = report_in(tmp_path / "out")["cases"]
    assert case["position"] == 1 + residuals.index(max(residuals))


def test_general_ability_is_followed_as_edits_accumulate(run, cases_file, tmp_path):
    pytest.importorskip("lm_eval")
    # One question, with three rows that want "positive" and one that wants "negative".
    rows = [{"sentence": "A river", "label": label} for label in (1, 1, 1, 0)]
    (tmp_path / "sst2.jsonl").write_text("\n".join(map(json.dumps, rows)))
    prompt = "A river\nQuestion: Is this sentence positive or negative?\nAnswer:"
    edits = [{"prompt": prompt, "target_new": answer} for answer in ("positive", "negative")]
    cases_file.write_text(json.dumps(edits))
    options = ["--method", "ft-m", "--batch-size", 1, "--tasks", tmp_path / "sst2.jsonl"]
    options += ["--set", "lr=0.05", "--set", "norm_constraint=false", "--generation-tokens", 0]
    assert run("edit", *options) == 0
    timeline = report_in(tmp_path / "out")["timeline"]
    assert [point["edits"] for point in timeline] == [0, 1, 2]
    assert len({point["perplexity"] for point in timeline}) == 3
    assert [point["sst2_accuracy"] for point in timeline[1:]] == [0.75, 0.25]


@pytest.mark.parametrize(("lr", "damaged"), [(1e-5, False), (10, True)])
def test_a_damaged_model_is_called_so(lr, damaged, run, model_folder, tmp_path, capsys):
    # A random model predicts nothing, so it is first made sure of the text that it is scored on.
    (text := tmp_path / "text.txt").write_text("the river" + " river" * 8)
    editor = RelationEditor(model_folder, "ft-m", lr=0.05, norm_constraint=False)
    editor.edit([{"prompt": "the", "target_new": "river" + " river" * 8}], evaluate=False)
    editor.save(tmp_path / "sure")
    options = ["--model", tmp_path / "sure/model", "--perplexity-text", text, "--method", "ft-m"]
    assert run("edit", *options, "--set", f"lr={lr:f}", "--set", "norm_constraint=false") == 0
    assert ("have damaged the model" in capsys.readouterr().out) == damaged


def test_a_method_that_fails_is_a_row_that_says_why(run, tmp_path):
    (tmp_path / "bad.yaml").write_text("alg_name: RECT\nlayers: [99]")
    assert run("compare", "--methods", f"rect={tmp_path / 'bad.yaml'},alphaedit") == 0
    unedited, failed, worked = json.loads((tmp_path / "out/comparison.json").read_text())["rows"]
    assert "layer 99 is out of range" in failed["error"]
    assert worked["metrics"]["perplexity"] != unedited["metrics"]["perplexity"]
    assert worked["seconds"] > 0 and worked["peak_memory_bytes"] > 0
    table = (tmp_path / "out/comparison.md").read_text()
    assert "| rect | failed: InputError" in table and "specificity" not in table
