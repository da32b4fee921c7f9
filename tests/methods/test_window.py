"""Prompts that fit the model's window, until a method adds something of its own."""

import pytest

from easyedit_relation import InputError, RelationEditor, apply_to_model
from tests.tiny import REQUESTS, quick, same_weights, tiny_model, weights_of

WINDOW = 128


def padded(tokenizer, ending, room):
    """A prompt with this ending that leaves room for so many tokens."""
    return " the" * (WINDOW - room - len(tokenizer(ending).input_ids)) + ending


@pytest.mark.parametrize("method", ["spaedit", "memit", "rome", "nse"])
def test_a_long_prompt_is_edited_without_the_prefixes_that_do_not_fit(tokenizer, method):
    request = {"prompt": padded(tokenizer, " Ur is in", 1), "subject": "Ur", "target_new": "the"}
    found, bare = tiny_model(), tiny_model()
    settings = {"curriculum": False} if method == "spaedit" else {}
    apply_to_model(found, tokenizer, [request], quick(method, **settings))
    apply_to_model(bare, tokenizer, [request], quick(method, context_prefixes=[], **settings))
    start = weights_of(tiny_model())
    for name, weight in weights_of(bare).items():
        assert (found.get_parameter(name) - weight).norm() <= 0.01 * (weight - start[name]).norm()
    assert not same_weights(found, start)


def test_it_shares_a_batch_with_prompts_that_take_every_prefix(model, tokenizer):
    request = {"prompt": padded(tokenizer, " Ur is in", 1), "subject": "Ur", "target_new": "the"}
    hparams = quick("spaedit", batch_size=2)
    editor = RelationEditor(model, hparams=hparams, tokenizer=tokenizer)
    report = editor.edit([REQUESTS[2], request], evaluate=False)
    assert report.summary["counts"]["cases"] == 2 and not report.summary["counts"]["skipped"]


def test_ice_states_the_fact_where_a_written_context_does_not_fit(tokenizer):
    request = {"prompt": padded(tokenizer, " Ur is in", 72), "target_new": "the"}
    written, stated = tiny_model(), tiny_model()
    apply_to_model(written, tokenizer, [request], quick("ice", context_model="self"))
    apply_to_model(stated, tokenizer, [request], quick("ice"))
    assert same_weights(written, weights_of(stated))


@pytest.mark.parametrize("method", ["memit", "memit+fe", "ft-m+fe", "ice+fe"])
def test_what_cannot_fit_is_refused_by_name_before_any_batch(model, tokenizer, method):
    first = {
        "subject": "Brill",
        "object": "the",
        "old_prompt": "Brill was",
        "new_prompt": "Brill is",
    }
    if method == "memit":
        # "{subject} is a" is longer than either prompt.
        subject = padded(tokenizer, " Ur", 1).strip()
        subject = subject.replace("the ", "", len(tokenizer(subject).input_ids) - WINDOW + 1)
        last = {"subject": subject, "prompt": subject, "target_new": "the"}
        first = REQUESTS[2]
    else:
        # The object fits after the old prompt, and "I don't know" does not.
        old_prompt = padded(tokenizer, " Ur was", 1)
        last = {**first, "subject": "Ur", "old_prompt": old_prompt, "new_prompt": "Ur is"}
    editor = RelationEditor(model, hparams=quick(method, batch_size=1), tokenizer=tokenizer)
    before = weights_of(model)
    with pytest.raises(InputError, match=r"record 2 .* window"):
        editor.edit([first, last], evaluate=False)
    assert same_weights(model, before)
