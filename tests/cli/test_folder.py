"""A result replaces only what a run wrote, never an input, and survives a kill."""

import json
import os
import resource
import shutil
from pathlib import Path

import pytest

from easyedit_relation.cli.main import main
from easyedit_relation.report.report import Report
from tests.tiny import FORGET

STORED = Path(__file__).parents[1] / "stored"
QUICKLY = ["--no-eval", "--set", "v_num_grad_steps=1", "--method"]
LOW_RANK, DENSE = [*QUICKLY, "alphaedit"], [*QUICKLY, "rect"]
COMMANDS = {"edit": [], "evaluate": [], "analyse": [], "compare": ["--methods", "memit"]}
FACTS = "subject,relation,object\n" + "".join(f"Ada {n},P19,Town {n}\n" for n in "ABCD")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def drop_manifest(folder):
    """What is left is what 0.2.0 wrote."""
    for path in [*folder.glob(".*.json"), *folder.glob("adapter/README.md")]:
        path.unlink()


@pytest.mark.parametrize("command", ["edit", "unlearn"])
def test_the_input_model_is_never_replaced(command, refused, model_folder, cases_file, out):
    if command == "unlearn":
        cases_file.write_text(json.dumps(FORGET))
    shutil.copytree(model_folder, out / "model")
    assert "this run reads" in refused(command, "--model", out / "model", "--overwrite")
    assert contents(out / "model") == contents(model_folder)


def test_scores_go_beside_the_users_model(run, model_folder, out):
    shutil.copytree(model_folder, out / "model")
    for _ in range(2):
        assert run("evaluate", "--model", out / "model", "--overwrite") == 0
    assert contents(out / "model") == contents(model_folder) and (out / "report.json").exists()


def test_an_earlier_result_is_not_replaced_by_a_run_that_reads_it(run, refused, out, tmp_path):
    assert run("edit", *DENSE) == 0
    before = contents(out)
    (tmp_path / "link").symlink_to(out / "model")
    (tmp_path / "links").mkdir()
    for path in (out / "model").iterdir():
        (tmp_path / "links" / path.name).symlink_to(path)
    write(tmp_path / "ice.yaml", f"alg_name: ICE-FT\ncontext_model: {out / 'model'}")
    for options in (
        *(["--model", tmp_path / name] for name in ("out/model", "link", "links")),
        ["--judge", out / "model"],
        ["--corpus", out / "report.html"],
        ["--set", f"context_model={out / 'model'}"],
        ["--hparams", tmp_path / "ice.yaml"],
    ):
        assert "this run reads" in refused("edit", "--overwrite", *options)
    assert contents(out) == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("edit", name) for name in ("model/config.json", "adapter/adapter_config.json")),
        *(("edit", name) for name in ("edit.safetensors", "unfinished.safetensors")),
        *((command, "report.json") for command in ("edit", "evaluate", "analyse")),
        *(("compare", name) for name in ("report.html", "comparison.md", "unfinished.json")),
    ],
)
def test_a_users_own_file_is_never_replaced(command, name, refused, out):
    write(out / name, '{"format_version": 1}')
    assert "is in the way" in refused(command, "--overwrite", *COMMANDS[command])
    assert list(contents(out)) == [name]


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(("method", "folder"), [(LOW_RANK, "adapter"), (DENSE, "model")])
def test_a_result_is_replaced_unless_it_holds_a_users_file(
    method, folder, listed, run, refused, out
):
    assert run("edit", *method) == 0
    if not listed:
        drop_manifest(out)
    write(out / folder / "notes.md")
    assert f"{folder}/notes.md is in the way" in refused("edit", "--overwrite")
    (out / folder / "notes.md").rename(out / "notes.md")
    assert run("edit", "--overwrite", *(DENSE if method is LOW_RANK else LOW_RANK)) == 0
    assert not (out / folder).exists() and (out / "notes.md").read_text() == "mine"


def test_a_file_that_the_user_has_changed_or_linked_is_theirs(run, refused, out, tmp_path):
    assert run("edit", *LOW_RANK) == 0
    (out / "adapter").rename(tmp_path / "kept")
    (out / "adapter").symlink_to(tmp_path / "kept")
    assert "adapter is in the way" in refused("edit", "--overwrite")
    (out / "adapter").unlink()
    write(out / "report.html")
    assert "report.html is in the way" in refused("edit", "--overwrite")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0/relink"])
def test_results_of_earlier_releases_are_recognised(release, run, refused, out):
    shutil.copytree(STORED / release, out)
    assert "already holds" in refused("edit")
    assert "edit.safetensors" in refused("evaluate", "--overwrite")
    assert run("edit", "--overwrite", *DENSE) == 0
    assert not (out / "adapter").exists() and (out / "logits.safetensors").exists()


def test_scores_never_take_the_place_of_a_saved_edit(run, refused, out):
    assert run("edit", *LOW_RANK) == 0
    before = contents(out)
    for command in ("evaluate", "analyse", "compare"):
        assert "edit.safetensors" in refused(command, "--overwrite", *COMMANDS[command])
    assert contents(out) == before


def test_a_resumed_run_spares_the_users_folder(run, refused, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Report, "write", lambda *_: os.kill(os.getpid(), 2))
        assert run("edit", *LOW_RANK) == 130
    write(out / "model/notes.txt")
    assert "model is in the way" in refused("edit", "--resume", *LOW_RANK)
    assert "unfinished run of `edit`" in refused("evaluate", "--overwrite")


@pytest.mark.parametrize("listed", [True, False])
def test_a_build_replaces_neither_its_facts_nor_a_persons_verdicts(listed, out, tmp_path, capsys):
    def build(source):
        return main(["build", str(source), "--out", str(out), "--overwrite"])

    write(tmp_path / "facts.csv", FACTS)
    assert build(tmp_path / "facts.csv") == 0
    if not listed:
        drop_manifest(out)
    assert build(out / "cases.jsonl") == 2 and "this run reads" in capsys.readouterr().err
    assert build(tmp_path / "facts.csv") == 0
    if not listed:
        drop_manifest(out)
    review = out / "review.csv"
    review.write_bytes(review.read_bytes().rstrip().removesuffix(b",") + b"yes,\n")
    assert build(tmp_path / "facts.csv") == 2 and "review.csv" in capsys.readouterr().err


def test_a_kill_at_any_move_leaves_a_whole_result_after_the_next_run(
    run, refused, out, tmp_path, monkeypatch
):
    assert run("edit", *DENSE) == 0
    old, rename, moments = contents(out), os.rename, []

    def copy_first(source, destination):
        """The copy is what a kill at this moment would leave."""
        moments.append(shutil.copytree(out, tmp_path / f"killed-{len(moments)}"))
        (moments[-1] / "unfinished.safetensors").unlink(missing_ok=True)
        rename(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", copy_first)
        assert run("edit", "--overwrite", *LOW_RANK) == 0
    for folder in moments:
        assert "already holds" in refused("edit", out=folder.name)
    *earlier, last = map(contents, moments)
    assert len(earlier) >= 8 and all(left == old for left in earlier) and last == contents(out)


def test_only_the_scratch_of_dead_runs_is_cleared(run, out, monkeypatch):
    write(out / ".unfinished-x1/fresh/report.html")
    write(out / f".{'a' * 32}.safetensors")
    write(out / ".unfinished-thoughts/notes.txt")
    save = Report.write

    def save_while_another_run_starts(report, folder):
        save(report, folder)
        assert run("evaluate", "--set", "no_such_setting=1") == 2

    monkeypatch.setattr(Report, "write", save_while_another_run_starts)
    assert run("evaluate") == 0
    assert {name for name in contents(out) if not name.endswith(".json")} == {
        ".unfinished-thoughts/notes.txt",
        "report.html",
    }


def test_results_and_statistics_have_the_users_umask(run, tmp_path):
    earlier = os.umask(0o027)
    try:
        for name, method in (("low", LOW_RANK), ("dense", DENSE)):
            assert (
                run("edit", *method, "--set", f"stats_dir={tmp_path}/all/stats", out=f"all/{name}")
                == 0
            )
    finally:
        os.umask(earlier)
    modes = {path.stat().st_mode & 0o777 for path in (tmp_path / "all").rglob("*")}
    assert modes == {0o640, 0o750}


def test_a_write_that_the_system_refuses_is_an_error_with_its_cause(run, out, capsys):
    assert run("edit", *LOW_RANK) == 0
    before, limits = contents(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    # As on a full disk: there is room for the checkpoint, but not for the model.
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, limits[1]))
    try:
        assert run("edit", "--overwrite", *DENSE) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in capsys.readouterr().err
    assert contents(out).keys() - before.keys() == {"unfinished.safetensors"}
    assert before.items() <= contents(out).items()
