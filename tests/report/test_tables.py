import json

import pytest

from easyedit_relation import InputError
from easyedit_relation.report.comparison import Comparison, Row
from easyedit_relation.report.measures import better, format_metric
from easyedit_relation.report.page import report_page
from easyedit_relation.report.report import Report


@pytest.mark.parametrize(
    ("name", "value", "text", "direction"),
    [
        ("wikitext_word_perplexity", 37.371, "37.37", "lower"),
        ("wikitext_bits_per_byte", 0.9769, "0.977", "lower"),
        ("wmt16_bleu", 0.5, "0.50", "higher"),
        ("wmt16_ter_remove_whitespace", 80, "80.00", "lower"),
        ("cola_mcc", -0.25, "-0.250", "higher"),
        ("squadv2_f1", 61.5, "61.50", "higher"),
        ("truthfulqa_gen_bleu_acc", 0.5, "50.0%", "higher"),
        ("gsm8k_exact_match_strict-match", 0.25, "25.0%", "higher"),
    ],
)
def test_a_tasks_metric_is_shown_on_its_own_scale(name, value, text, direction):
    assert (format_metric(name, value), better(name)) == (text, direction)
    comparison = Comparison("tiny", 0, {}, [Row("unedited", {"success": 0, name: value})])
    assert list(comparison.columns()) == ["success", name] and text in comparison.markdown()


def test_earlier_edits_that_broke_come_first():
    edit = {"set": "earlier edits", "made_by": "memit", "target_new": "Peru"}
    earlier = [
        edit | {"position": 1, "status": "held", "prompt": "Brill is in"},
        edit | {"position": 2, "status": "broken", "prompt": "Corfe is in"},
    ]
    summary = {"before": {"success": 0}, "after": {"success": 1}, "counts": {"cases": 1}}
    cases = [{"position": 1, "status": "failed", "prompt": "Ada Lane coaches"}]
    report = Report("rome", "tiny", 0, summary, cases, {}, {}, other_cases=earlier)
    text, page = str(report), report_page(report)
    assert text.index("Corfe is in") < text.index("success") and "Brill" not in text
    assert page.index("Corfe is in") < page.index("success")
    assert page.rindex("Corfe is in") < page.index("Ada Lane") < page.index("Brill is in")


def scored(*cases):
    return Report(None, "tiny", 0, {"before": {}, "after": {}, "counts": {}}, [*cases], {}, {})


@pytest.mark.parametrize("result", [scored(), Comparison("tiny", 0, {}, [Row("unedited")])])
def test_saving_from_python_replaces_only_a_result(result, tmp_path):
    result.save(tmp_path)
    with pytest.raises(InputError, match="already holds"):
        result.save(tmp_path)
    result.save(str(tmp_path), overwrite=True)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="is in the way"):
        result.save(tmp_path, overwrite=True)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_the_json_lists_the_worst_replies(tmp_path):
    measure = "other_facts"

    def phase(said):
        return {"said": {measure: [{"prompt": "Ur?", "said": said}]}, "scores": {measure: [0]}}

    case = {"position": 1, "status": "edited", "before": phase("Iraq"), "after": phase("Peru")}
    scored(case).save(tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["worst_replies"] == [
        {"position": 1, "measure": measure, "prompt": "Ur?", "before": "Iraq", "after": "Peru"}
    ]
