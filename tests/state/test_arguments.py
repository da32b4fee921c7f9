"""Every argument of `RelationEditor` and `Unlearner` is used, or refused by name."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

from easyedit_relation import InputError, RelationEditor, Unlearner, apply_to_model
from tests.tiny import CASES, FORGET, REQUESTS, mills, quick, tiny_model, tiny_tokenizer


@pytest.mark.parametrize("method", ["spaedit", "memit+fe", "ice"])
@pytest.mark.parametrize("setting", [{"layers": [2]}, {"seed": 3}, {"use_chat_template": True}])
def test_hard_cases_are_ranked_under_the_users_settings(method, setting, model, tokenizer):
    def difficulties(**settings):
        settings = {"use_chat_template": False, **settings}
        editor = RelationEditor(model, method, tokenizer=tokenizer, **settings)
        return editor.difficulties(editor.read(mills(1)))

    assert difficulties(**setting) != difficulties()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "rome", "hparams": quick("memit")}, "sets up memit, but method is rome"),
        ({"method": "memit+fe", "hparams": quick("memit")}, "sets up memit, but"),
        ({"hparams": {"layers": [1]}}, "hparams: got a dict"),
        ({"model_name": "other"}, "model_name: "),
        ({"fp16": True}, "fp16: the model is in float32"),
        ({"model_parallel": True}, "model_parallel: "),
        ({"generation_token": 3}, "did you mean 'generation_tokens'"),
        ({"tokenizer": "gpt2"}, "tokenizer: got a str"),
    ],
)
def test_an_argument_that_cannot_be_used_is_named(arguments, message, model, tokenizer):
    with pytest.raises(InputError, match=message):
        RelationEditor(model, **{"tokenizer": tokenizer, **arguments})


def test_a_tokenizer_beside_a_models_name_is_used(model_folder):
    tokenizer = tiny_tokenizer(bos=True)
    assert RelationEditor(model_folder, tokenizer=tokenizer).tokenizer is tokenizer


@pytest.mark.parametrize("call", ["edit", "edit_each_alone", "evaluate"])
@pytest.mark.parametrize(
    ("keyword", "message"),
    [("limt", "did you mean 'limit'"), ("batch_size", "batch_size: give it beside the model")],
)
def test_a_calls_unknown_keyword_is_named(call, keyword, message, model, tokenizer):
    editor = RelationEditor(model, hparams=quick("ft-m"), tokenizer=tokenizer)
    with pytest.raises(InputError, match=message):
        getattr(editor, call)(CASES, **{keyword: 1})


def test_the_unlearner_names_what_it_would_not_use(model, tokenizer):
    with pytest.raises(InputError, match="superficial: "):
        Unlearner(model, tokenizer=tokenizer, superficial=True)
    unlearner = Unlearner(model, hparams=quick("gradascent"), tokenizer=tokenizer)
    with pytest.raises(InputError, match="did you mean 'holdout'"):
        unlearner.evaluate(FORGET, hold_out=FORGET)
    with pytest.raises(InputError, match="holdout: is only for scoring"):
        unlearner.unlearn(FORGET, evaluate=False, holdout=FORGET)


@pytest.mark.parametrize(
    ("wrap", "advice"),
    [
        (lambda model: get_peft_model(model, LoraConfig()), "merge_and_unload"),
        (torch.nn.Sequential, "got a Sequential; pass a transformers model"),
        (lambda model: model.model, "no language-model head"),
        (lambda model: None, "got a NoneType"),
    ],
)
def test_what_is_not_a_bare_model_gets_one_line(wrap, advice, tokenizer):
    model = wrap(tiny_model("llama"))
    for call in (
        lambda: RelationEditor(model, tokenizer=tokenizer),
        lambda: apply_to_model(model, tokenizer, REQUESTS, quick("rome")),
    ):
        with pytest.raises(InputError, match=advice) as refusal:
            call()
        assert "\n" not in str(refusal.value)
