"""The harness's own kinds of task, from local configurations."""

import json
import math
from functools import partial

import pytest
import yaml

from easyedit_relation import InputError, RelationEditor
from easyedit_relation.report.comparison import Comparison, Row
from tests.tiny import CASES

tasks = pytest.importorskip("lm_eval.tasks")

FILTERS = [
    {
        "name": name,
        "filter": [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}],
    }
    for name, pattern in (("strict-match", "#### (.*)"), ("flexible-extract", "([0-9]+)"))
]
KINDS = {
    "sums": {
        "output_type": "generate_until",
        # What the filters give where nothing matches, as nothing will for the strict one.
        "doc_to_target": "[invalid]",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 4},
        "filter_list": FILTERS,
        "metric_list": [{"metric": "exact_match"}],
    },
    "prose": {
        "output_type": "loglikelihood_rolling",
        "doc_to_target": "text",
        "metric_list": [{"metric": "byte_perplexity"}, {"metric": "bits_per_byte"}],
    },
    "quiz": {
        "output_type": "multiple_choice",
        "doc_to_choice": ["yes", "no"],
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
}


def test_every_metric_of_the_harness_is_reported(model_folder, tmp_path, monkeypatch):
    rows = tmp_path / "rows.json"
    rows.write_text(json.dumps([{"text": "The river is long", "label": n} for n in (0, 1)]))
    files = {"data_files": {"test": str(rows)}, "cache_dir": str(tmp_path / "cache")}
    data = {"dataset_path": "json", "dataset_kwargs": files, "test_split": "test"}
    for name, kind in KINDS.items():
        config = {"task": name, "doc_to_text": "text", **data, **kind}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(config))
    group = {"group": "exam", "task": ["quiz"], "aggregate_metric_list": [{"metric": "acc"}]}
    (tmp_path / "exam.yaml").write_text(yaml.safe_dump(group))
    manager = partial(tasks.TaskManager, include_path=str(tmp_path), include_defaults=False)
    monkeypatch.setattr(tasks, "TaskManager", lambda **_: manager())

    editor = RelationEditor(model_folder, tasks=["sums", "prose", "exam"], in_use_cases=0)
    report = editor.evaluate(CASES)
    scores = report.before
    assert scores["sums_exact_match_strict-match"] == 1
    assert "sums_exact_match_flexible-extract" in scores
    assert math.log2(scores["prose_byte_perplexity"]) == pytest.approx(
        scores["prose_bits_per_byte"]
    )
    # The two rows differ only in their label, so one of them is answered rightly.
    assert scores["exam_accuracy"] == scores["quiz_accuracy"] == scores["quiz_acc_norm"] == 0.5
    assert not any("stderr" in name or "alias" in name for name in scores)
    table = Comparison("tiny", 0, {}, [Row("unedited", scores)], "kept", report.group_members)
    assert {"exam_accuracy", "prose_bits_per_byte"} <= table.columns().keys()
    assert not any(name.startswith("quiz") for name in table.columns())


def test_two_tasks_of_one_name_are_refused(model_folder, tmp_path):
    (tmp_path / "sst2.jsonl").write_text('{"sentence": "Good", "label": 1}')
    with pytest.raises(InputError, match="have the same name"):
        RelationEditor(model_folder, tasks=["sst2", str(tmp_path / "sst2.jsonl")])
