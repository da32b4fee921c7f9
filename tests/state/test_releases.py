"""What earlier releases stored opens whole."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from easyedit_relation import InputError, RelationEditor
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.report.report import Report
from tests.tiny import CASES, REQUESTS, mills, quick

STORED = Path(__file__).parents[1] / "stored"
THREE = [*CASES, {**CASES[0], "new_prompt": "Ada Lane has left"}]


def base(dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(STORED / "base", dtype=dtype)


def loaded(folder, tokenizer, hparams=None, dtype=torch.float32):
    editor = RelationEditor(base(dtype), None, hparams, tokenizer=tokenizer, generation_tokens=0)
    editor.load(folder)
    return editor


def assert_stored_logits(model, folder, tolerance=1e-3):
    expected = load_file(STORED / folder / "logits.safetensors")["logits"]
    tokens = torch.arange(5, 9)[None]
    assert not torch.allclose(base()(tokens).logits, expected, atol=tolerance, rtol=0)
    torch.testing.assert_close(model(tokens).logits, expected, atol=tolerance, rtol=0)


def earlier(report):
    names = ("made_by", "prompt", "target_new", "old_prompt", "replacement")
    return [tuple(case[name] for name in names if name in case) for case in report.other_cases]


RELINKED = ("relink", "Ada Lane now coaches", "the club", "Ada Lane plays for", "Peru")


@pytest.mark.parametrize(
    ("folder", "edits"),
    [
        ("0.1.0", [("relink", "People say that Corfe is in", "Europe")]),
        ("0.2.0/relink", [RELINKED]),
        (
            "0.2.0/spaedit",
            [("spaedit", c["new_prompt"], c["object"], c["old_prompt"]) for c in CASES],
        ),
    ],
)
def test_a_stored_edit_loads_with_its_requests_and_is_saved_again(
    folder, edits, tokenizer, tmp_path
):
    loaded(STORED / folder, tokenizer).save(tmp_path)
    for source in (STORED / folder, tmp_path):
        editor = loaded(source, tokenizer)
        assert_stored_logits(editor.model, folder)
        report = editor.evaluate(mills(1))
        assert earlier(report) == edits and "cannot be checked" in report.notes[-1]


def test_without_its_report_an_edit_file_gives_what_its_notes_hold(tokenizer, tmp_path):
    reports = {}
    for method in ("relink", "spaedit"):
        shutil.copy(STORED / "0.2.0" / method / "edit.safetensors", tmp_path)
        reports[method] = loaded(tmp_path, tokenizer).evaluate(mills(1))
    assert earlier(reports["relink"]) == [RELINKED] and earlier(reports["spaedit"]) == []
    assert all(case["new_prompt"] in reports["spaedit"].notes[-1] for case in CASES)


def test_a_stored_adapter_and_report_open():
    adapted = PeftModel.from_pretrained(base(), STORED / "0.2.0/relink/adapter")
    assert_stored_logits(adapted, "0.2.0/relink")
    report = Report(**json.loads((STORED / "0.2.0/relink/report.json").read_text()))
    assert [case["subject"] for case in report.failed] == ["Ada Lane"] and "1 failed" in str(report)


def test_stored_keys_stay_protected(tokenizer):
    editor = loaded(STORED / "0.2.0/spaedit", tokenizer, quick("spaedit"))
    editor.edit(mills(1), evaluate=False)
    stored, name = (
        load_file(STORED / "0.2.0/spaedit/edit.safetensors"),
        "transformer.h.1.mlp.c_proj",
    )
    keys = Ledger.of(editor.model).histories[name].matrix()
    assert len(keys) == 3 and torch.equal(keys[:2], stored[f"keys:{name}"])


def test_an_edit_of_the_first_release_is_edited_further(tokenizer):
    editor = loaded(STORED / "0.1.0", tokenizer, quick("relink", layers=[0]))
    editor.edit([{**REQUESTS[2], "prompt": "Corfe trades with"}], evaluate=False)
    assert len(Ledger.of(editor.model).notes["relink subject: Corfe"]["claims"]) == 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_stored_edit_loads_in_half_precision(dtype, tokenizer):
    editor = loaded(STORED / "0.2.0/relink", tokenizer, dtype=dtype)
    assert earlier(editor.evaluate(mills(1))) == [RELINKED]


def test_a_stored_checkpoint_resumes_to_the_unbroken_runs_weights(tokenizer, tmp_path):
    path = shutil.copy(STORED / "0.2.0/unfinished/unfinished.safetensors", tmp_path)

    def editor(**settings):
        hparams = quick("alphaedit", batch_size=1, token_budget=1024, **settings)
        return RelationEditor(base(), hparams=hparams, tokenizer=tokenizer, generation_tokens=0)

    with pytest.raises(InputError, match="differs in cases, L2"):
        editor(L2=3).edit(THREE[::-1], checkpoint=path)
    # The run began in plain text, and the automatic setting lets it go on so.
    resumed, whole = editor(use_chat_template=None), editor()
    report = resumed.edit(THREE, checkpoint=path)
    whole.edit(THREE, evaluate=False)
    for own, wanted in zip(resumed.model.parameters(), whole.model.parameters(), strict=True):
        torch.testing.assert_close(own, wanted, atol=1e-5, rtol=0)
    assert_stored_logits(resumed.model, "0.2.0/unfinished", 1e-4)
    assert report.timeline[1]["perplexity"] == 660.1252490058871
    assert len(earlier(resumed.evaluate(THREE))) == 3
