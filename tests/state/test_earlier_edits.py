"""A report covers every edit that the model holds."""

import pytest

from easyedit_relation import InputError, RelationEditor, Unlearner, apply_to_model, last_batch
from easyedit_relation.methods.hparams import HyperParams
from tests.tiny import FORGET, mills, quick, restore, same_weights, weights_of

# Without the full stop, a random model would run on into a longer word.
CORFE = {"prompt": "Corfe is in", "subject": "Corfe", "target_new": "Peru."}
#: Training on this to the end makes a tiny model answer everything alike.
BRILL = {"prompt": "Brill is in", "subject": "Brill", "target_new": "the hills."}
RELATION = {
    "subject": "Corfe",
    "object": "Peru.",
    "old_prompt": "Corfe was in",
    "new_prompt": "Corfe is in",
}


def strong(method="ft-m", **settings):
    """Settings under which an edit takes even in a random model."""
    return quick(method, num_steps=40, lr=0.02, norm_constraint=10.0, layers=[2, 3], **settings)


def editor_of(model, tokenizer=None, hparams=None):
    return RelationEditor(
        model, None, hparams or strong(), tokenizer=tokenizer, generation_tokens=0
    )


def earlier(report):
    cases = (case for case in report.other_cases if case["set"] == "earlier edits")
    return [(case.get("prompt") or case["question"], case["status"]) for case in cases]


def test_an_edit_that_a_later_call_breaks_is_listed_even_after_loading(model_folder, tmp_path):
    editor, later = editor_of(model_folder), editor_of(model_folder)
    assert not editor.edit([CORFE], evaluate=False).failed
    assert earlier(editor.evaluate([BRILL])) == [("Corfe is in", "held")]
    editor.save(tmp_path / "first")

    later.load(tmp_path / "first")
    report = later.edit([BRILL], evaluate=False)
    assert [(case["subject"], case["made_by"]) for case in report.broken] == [("Corfe", "ft-m")]
    assert report.summary["counts"]["broken"] == 1 and "'Corfe is in'" in report.notes[-1]
    later.save(tmp_path / "second")
    editor.undo()
    editor.load(tmp_path / "second")
    assert earlier(editor.evaluate([BRILL])) == [("Corfe is in", "broken"), ("Brill is in", "held")]


def test_apply_warns_of_the_edits_that_it_broke_and_an_undo_mends_them(model, tokenizer, caplog):
    apply_to_model(model, tokenizer, [CORFE], strong())
    _, originals = apply_to_model(model, tokenizer, [BRILL], strong(), return_orig_weights=True)
    assert [edit.request.subject for edit in last_batch(model).broken] == ["Corfe"]
    assert "1 earlier edits no longer hold: edit 1 (ft-m, 'Corfe is in')" in caplog.text
    restore(model, originals)
    assert earlier(editor_of(model, tokenizer).evaluate([BRILL])) == [("Corfe is in", "held")]


def test_single_edits_check_a_bounded_number_in_turn_and_a_new_method_all(model, tokenizer):
    requests = mills(204)
    apply_to_model(model, tokenizer, requests[:200], quick("ft-m", num_steps=1))
    checked = []
    for request in requests[200:]:
        apply_to_model(model, tokenizer, [request], quick("ft-m", num_steps=1))
        checked.append(last_batch(model).rechecked)
    assert set(map(len, checked)) == {64} and set().union(*checked) >= set(range(1, 201))
    apply_to_model(model, tokenizer, [CORFE], quick("ft-l", num_steps=1))
    assert len(last_batch(model).rechecked) == 204


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (CORFE, {**CORFE, "target_new": "the hills."}),
        (RELATION, {**RELATION, "old_prompt": "Corfe is in", "new_prompt": "Corfe was in"}),
    ],
)
def test_a_superseded_edit_is_not_broken(first, second, model_folder):
    editor = editor_of(model_folder, hparams=strong(batch_size=1))
    editor.edit([first], evaluate=False)
    assert earlier(editor.edit([second], evaluate=False)) == []
    editor.undo()
    report = editor.edit([first, second, second], evaluate=False)
    assert [case["status"] for case in report.cases] == ["superseded", "edited", "edited"]
    assert len(earlier(editor.evaluate([BRILL]))) == 1


def test_a_later_edit_of_the_old_prompt_leaves_the_new_one_to_be_checked(model_folder):
    editor = editor_of(model_folder, hparams=strong("ft-m+fe"))
    editor.edit([{**RELATION, "replacement": "Asia."}], evaluate=False)
    (case,) = editor.edit([{**CORFE, "prompt": "Corfe was in"}], evaluate=False).other_cases
    assert (case["prompt"], case["status"], "old_prompt" in case) == ("Corfe is in", "held", False)


def test_an_edit_is_checked_through_the_template_that_it_was_made_in(model_folder):
    chat = editor_of(model_folder, hparams=strong(use_chat_template=True))
    assert not chat.edit([CORFE], evaluate=False).failed
    plain = editor_of(chat.model, chat.tokenizer)
    assert earlier(plain.evaluate([CORFE])) == [("Corfe is in", "held")]
    plain.tokenizer.chat_template = None
    assert earlier(plain.evaluate([CORFE])) == [("Corfe is in", "unchecked")]


def test_unlearning_and_editing_check_each_other(model, tokenizer):
    editor = editor_of(model, tokenizer)
    editor.edit([CORFE], evaluate=False)
    hparams = quick("gradascent", lr=0.05, num_epochs=6, stop_when_forgotten=False, layers=[2, 3])
    forget = [{"question": "Corfe is now in", "answer": "Peru."}]
    report = Unlearner(model, hparams=hparams, tokenizer=tokenizer).unlearn(forget, evaluate=False)
    assert not report.failed and earlier(report) == [("Corfe is in", "broken")]
    longer = {**CORFE, "prompt": "Corfe is now in", "target_new": "Peru. Yes."}
    assert ("Corfe is now in", "broken") in earlier(editor.edit([longer], evaluate=False))


def test_unlearning_lists_skipped_records_at_their_positions(model_folder):
    forget = [
        {"question": "Who?"},
        FORGET[0],
        {"question": "Who? " * 200, "answer": "a"},
        FORGET[1],
    ]
    unlearner = Unlearner(model_folder, hparams=quick("gradascent"))
    with pytest.raises(InputError, match="record 1"):
        unlearner.unlearn(forget)
    for call in (unlearner.unlearn, unlearner.evaluate):
        report = call(forget, skip_invalid=True)
        assert [case["position"] for case in report.cases] == [1, 2, 3, 4]
        assert [case["status"] == "skipped" for case in report.cases] == [True, False] * 2
        assert "window" in report.cases[2]["reason"] and report.summary["counts"]["skipped"] == 2


def test_a_run_that_outgrows_the_layer_is_finished_and_lists_the_rest(model_folder, tmp_path):
    hparams = quick("relink", batch_size=6, mending_rounds=0, num_steps=1)
    editor, cases = editor_of(model_folder, hparams=hparams), mills(36)
    report = editor.edit(cases, evaluate=False, checkpoint=tmp_path / "state")
    first, last = report.cases[0], report.cases[-1]
    assert "reason" not in first and last["status"] == "failed"
    assert "record 36 ('Mill 35')" in last["reason"] and "no room" in last["reason"]

    resumed, loaded = (editor_of(model_folder, hparams=hparams) for _ in range(2))
    assert resumed.edit(cases, evaluate=False, checkpoint=tmp_path / "state").cases == report.cases
    loaded.load(tmp_path / "state")
    assert same_weights(loaded.model, weights_of(editor.model))


def test_a_refused_call_leaves_none_of_its_batches(model_folder, monkeypatch):
    editor = editor_of(model_folder, hparams=quick("ft-m", batch_size=1))
    editor.edit([CORFE], evaluate=False)
    before, failures = weights_of(editor.model), HyperParams.failures

    def refuse_the_last_check(hparams, work, requests):
        if len(requests) == 3:
            raise InputError("refused")
        return failures(hparams, work, requests)

    monkeypatch.setattr(HyperParams, "failures", refuse_the_last_check)
    with pytest.raises(InputError, match="refused"):
        editor.edit(mills(3), evaluate=False)
    assert same_weights(editor.model, before) and len(earlier(editor.evaluate([BRILL]))) == 1
