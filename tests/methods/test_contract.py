"""What every method promises, on tiny random models."""

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from easyedit_relation import InputError, apply_to_model, last_batch
from easyedit_relation.engine.delta import matrix_of
from easyedit_relation.engine.export import load_edit, save_edit
from easyedit_relation.engine.ledger import Ledger, Recording
from tests.tiny import (
    ARCHITECTURES,
    REQUESTS,
    quick,
    restore,
    same_weights,
    tiny_model,
    tiny_tokenizer,
    weights_of,
)

EDITORS = ["relink", "spaedit", "spaedit+fe", "alphaedit", "memit", "rect+fe", "prune+fe", "nse+fe"]
EDITORS += ["rome", "ice", "ice+fe", "ft-l"]
METHODS = [*EDITORS, "doge", "rmu"]
TOKENS = torch.arange(5, 25)[None]
every_method = pytest.mark.parametrize("method", METHODS)
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def requests_for(method):
    """Unlearning takes no old prompts."""
    if method in ("doge", "rmu"):
        return [{**request, "old_prompt": None} for request in REQUESTS]
    return REQUESTS


@every_method
def test_an_edit_undone_leaves_no_trace_on_the_next(method, model, tokenizer):
    before, hparams = weights_of(model), quick(method)
    edited, originals = apply_to_model(
        model, tokenizer, requests_for(method)[:2], hparams, return_orig_weights=True
    )
    assert edited is model and not same_weights(model, before)
    restore(model, originals)
    assert same_weights(model, before)

    apply_to_model(model, tokenizer, requests_for(method)[1:], hparams)
    fresh, _ = apply_to_model(tiny_model(), tokenizer, requests_for(method)[1:], hparams)
    assert same_weights(model, weights_of(fresh))


@every_method
def test_undoing_the_last_batch_keeps_the_earlier_ones(method, model, tokenizer):
    hparams = quick(method)
    apply_to_model(model, tokenizer, requests_for(method)[:1], hparams)
    copied, _ = apply_to_model(model, tokenizer, requests_for(method)[2:], hparams, copy=True)
    restore(
        model, apply_to_model(model, tokenizer, requests_for(method)[1:], hparams, False, True)[1]
    )
    apply_to_model(model, tokenizer, requests_for(method)[2:], hparams)
    assert same_weights(model, weights_of(copied))
    Ledger.of(model).undo()
    assert same_weights(model, weights_of(tiny_model()))
    assert len(Ledger.of(copied).batches) == 2


@pytest.mark.parametrize(
    ("method", "architecture"),
    [(method, "gpt2") for method in METHODS]
    + [
        (method, name)
        for method in ("relink", "spaedit+fe", "ice", "doge")
        for name in list(ARCHITECTURES)[1:]
    ],
)
def test_a_saved_edit_gives_the_edited_logits(method, architecture, tokenizer, tmp_path):
    model, hparams = tiny_model(architecture), quick(method)
    model.save_pretrained(tmp_path / "base")
    apply_to_model(model, tokenizer, requests_for(method)[:2], hparams)
    # Another set of layers, so that the ranks differ.
    apply_to_model(model, tokenizer, requests_for(method)[2:], quick(method, layers=[1]))
    save_edit(model, tokenizer, tmp_path, str(tmp_path / "base"))

    if method.startswith(("rect", "ice", "ft", "doge", "rmu")):
        plain = AutoModelForCausalLM.from_pretrained(tmp_path / "model")
    else:
        plain = PeftModel.from_pretrained(tiny_model(architecture), tmp_path / "adapter")
    expected = model(TOKENS).logits
    assert not torch.allclose(tiny_model(architecture)(TOKENS).logits, expected, atol=1e-3)
    torch.testing.assert_close(plain(TOKENS).logits, expected, atol=1e-3, rtol=1e-3)
    with pytest.raises(InputError, match="another base model"):
        load_edit(tiny_model(architecture, seed=1), tmp_path)


@every_method
def test_a_loaded_edit_goes_on_as_the_first_model_does(method, model, tokenizer, tmp_path):
    hparams, loaded = quick(method), tiny_model()
    apply_to_model(model, tokenizer, requests_for(method)[:2], hparams)
    save_edit(model, tokenizer, tmp_path)
    load_edit(loaded, tmp_path)
    assert same_weights(loaded, weights_of(model))
    for each in (model, loaded):
        apply_to_model(each, tokenizer, requests_for(method)[2:], hparams)
    assert same_weights(loaded, weights_of(model))


@every_method
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
def test_half_precision_is_kept_and_rounded_once(method, dtype, device, tokenizer):
    model, name = tiny_model("llama").to(device, dtype), "model.layers.2.mlp.down_proj"
    original = matrix_of(model, name).float()
    for request in requests_for(method):
        apply_to_model(model, tokenizer, [request], quick(method, precision="auto"))
    assert {parameter.dtype for parameter in model.parameters()} == {dtype}
    expected = original + Ledger.of(model).delta[name].to(device).dense()
    assert torch.equal(matrix_of(model, name), expected.to(dtype))


@every_method
@pytest.mark.parametrize("error", [KeyboardInterrupt, torch.OutOfMemoryError])
def test_an_interrupted_batch_leaves_the_last_whole_one(
    method, error, model, tokenizer, monkeypatch
):
    apply_to_model(model, tokenizer, requests_for(method)[:1], quick(method))
    before, write = weights_of(model), Recording.write

    def write_then_fail(*arguments):
        write(*arguments)
        raise error

    monkeypatch.setattr(Recording, "write", write_then_fail)
    with pytest.raises(error):
        apply_to_model(model, tokenizer, requests_for(method)[1:], quick(method, token_budget=128))
    assert same_weights(model, before) and len(Ledger.of(model).batches) == 1


@every_method
def test_the_model_is_handed_back_as_it_came(method, model, tokenizer):
    modules = dict(model.train().named_modules())
    with torch.no_grad():
        apply_to_model(model, tokenizer, requests_for(method), quick(method))
    assert dict(model.named_modules()) == modules
    assert all(
        m.training and not m._forward_hooks and not m._forward_pre_hooks for m in model.modules()
    )
    assert all(p.requires_grad and p.grad is None for p in model.parameters())
    assert model.state_dict().keys() == tiny_model().state_dict().keys()


@every_method
def test_padding_and_a_leading_space_change_nothing(method, model, tokenizer):
    spaced = [
        {**request, "target_new": " " + request["target_new"]} for request in requests_for(method)
    ]
    apply_to_model(model, tiny_tokenizer(padding_side="left"), spaced, quick(method))
    plain, _ = apply_to_model(tiny_model(), tokenizer, requests_for(method), quick(method))
    assert same_weights(model, weights_of(plain))


@pytest.mark.parametrize("method", EDITORS)
def test_edits_that_did_not_take_are_listed(method, model, tokenizer):
    apply_to_model(model, tokenizer, REQUESTS, quick(method, use_chat_template=True))
    assert last_batch(model).failed == [1, 2, 3]


@pytest.mark.parametrize("method", EDITORS)
@pytest.mark.parametrize(
    ("request_change", "message"),
    [
        ({"subject": "Zed"}, r"record 4 \('Zed'\): the subject is not in the prompt"),
        ({"target_new": " "}, r"record 4 \('Corfe'\): target_new: is empty"),
        (
            {"target_new": "Asia"},
            r"record 3 \('Corfe'\) and record 4 \('Corfe'\) give .* two targets",
        ),
        ({"prompt": "Corfe " * 200}, r"record 4 .* window of 128"),
        (
            {"prompt": "Corfe left", "old_prompt": REQUESTS[2]["prompt"]},
            "record 3 .* separate batches",
        ),
    ],
)
def test_a_bad_request_is_named_before_any_weight_changes(
    method, model, tokenizer, request_change, message
):
    before, requests = weights_of(model), [*REQUESTS, {**REQUESTS[2], **request_change}]
    with pytest.raises(InputError, match=message):
        apply_to_model(model, tokenizer, requests, quick(method))
    assert same_weights(model, before)


def test_an_update_that_is_not_finite_is_undone(model, tokenizer):
    apply_to_model(model, tokenizer, REQUESTS[:1], quick("spaedit"))
    before = weights_of(model)
    hparams = quick("alphaedit", v_lr=1e38, clamp_norm_factor=1e38)
    with pytest.raises(FloatingPointError):
        apply_to_model(model, tokenizer, REQUESTS, hparams)
    assert same_weights(model, before)


@every_method
def test_a_batch_that_meets_nan_is_undone(method, model, tokenizer):
    apply_to_model(model, tokenizer, requests_for(method)[:1], quick(method))
    before = weights_of(model)
    model.transformer.h[1].attn.c_proj.register_forward_hook(lambda *call: call[2] * torch.nan)
    with pytest.raises(FloatingPointError):
        apply_to_model(model, tokenizer, requests_for(method)[1:], quick(method))
    assert same_weights(model, before) and len(Ledger.of(model).batches) == 1


@every_method
def test_misspelt_keywords_and_layers_out_of_range_are_named(method, model, tokenizer):
    with pytest.raises(InputError, match="did you mean 'return_orig_weights'"):
        apply_to_model(
            model, tokenizer, requests_for(method), quick(method), return_orig_weight=True
        )
    with pytest.raises(InputError, match=r"layer 4 is out of range.* 0 to 3"):
        apply_to_model(model, tokenizer, requests_for(method), quick(method, layers=[4]))


@every_method
@pytest.mark.parametrize("chat", [False, True])
def test_the_model_reads_a_prompt_as_its_tokenizer_writes_it(method, chat, model):
    """With one BOS token or the chat template, and with braces and HTML as text."""
    tokenizer, prompt = tiny_tokenizer(bos=True), "{0} <b>Corfe</b> {x} is in"
    turn = [{"role": "user", "content": prompt}]
    wanted = (
        tokenizer.apply_chat_template(turn, add_generation_prompt=True)
        if chat
        else tokenizer(prompt)
    )
    hparams, read = quick(method, use_chat_template=chat), set()

    def note(_, inputs, named):
        tokens = named["input_ids"] if "input_ids" in named else inputs[0]
        read.update(
            zip(named["position_ids"].flatten().tolist(), tokens.flatten().tolist(), strict=True)
        )

    model.transformer.register_forward_pre_hook(note, with_kwargs=True)
    apply_to_model(model, tokenizer, [{**REQUESTS[2], "prompt": prompt}], hparams)
    assert set(enumerate(wanted["input_ids"])) <= read


@pytest.mark.parametrize(
    "method", ["spaedit", "alphaedit", "memit", "rect", "prune", "nse", "rome"]
)
def test_relations_that_share_a_key_are_listed(method, model, tokenizer):
    answers = {"Corfe is in": "Europe", "Corfe sells": "stone"}
    rivals = [{"prompt": p, "subject": "Corfe", "target_new": a} for p, a in answers.items()]
    apply_to_model(model, tokenizer, [REQUESTS[0], *rivals], quick(method))
    assert last_batch(model).collided == [2, 3]


@pytest.mark.parametrize("method", ["relink", "spaedit+fe", "ice", "doge"])
def test_passes_are_halved_until_they_fit_in_memory(method, model, tokenizer, monkeypatch):
    def too_large(work, _):
        if work.network.token_budget > 256:
            raise torch.OutOfMemoryError
        return []

    hparams = quick(method, token_budget=1024)
    monkeypatch.setattr(type(hparams), "failures", lambda _, *arguments: too_large(*arguments))
    apply_to_model(model, tokenizer, requests_for(method), hparams)
    direct, _ = apply_to_model(
        tiny_model(), tokenizer, requests_for(method), quick(method, token_budget=256)
    )
    assert hparams.token_budget == 256 and len(Ledger.of(model).batches) == 1
    assert same_weights(model, weights_of(direct))


@pytest.mark.parametrize("method", ["relink", "spaedit", "ice", "doge"])
def test_a_model_on_a_device_map_is_edited_unless_it_is_offloaded(
    method, model_folder, tokenizer, tmp_path
):
    def load(place):
        parts = ["wte", "wpe", "ln_f", "h.0", "h.2", "h.3"]
        places = {f"transformer.{part}": "cpu" for part in parts} | {"lm_head": "cpu"}
        return AutoModelForCausalLM.from_pretrained(
            model_folder, device_map=places | {"transformer.h.1": place}, offload_folder=tmp_path
        )

    mapped, _ = apply_to_model(load("cpu"), tokenizer, requests_for(method), quick(method))
    plain, _ = apply_to_model(tiny_model(), tokenizer, requests_for(method), quick(method))
    assert same_weights(mapped, weights_of(plain))
    with pytest.raises(InputError, match=r"transformer\.h\.1\..* is offloaded"):
        apply_to_model(load("disk"), tokenizer, requests_for(method), quick(method))


def test_a_method_that_needs_a_subject_says_so(model, tokenizer):
    with pytest.raises(InputError, match="record 1: subject: SPaEdit needs it"):
        apply_to_model(
            model, tokenizer, [{"prompt": "Ur is in", "target_new": "Peru"}], quick("spaedit+fe")
        )


@every_method
def test_quantised_and_adapted_models_are_refused(method, model, tokenizer):
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.to(torch.int8), False)
    with pytest.raises(InputError, match="quantised"):
        apply_to_model(model, tokenizer, requests_for(method), quick(method))
    adapted = get_peft_model(tiny_model("llama"), LoraConfig())
    with pytest.raises(InputError, match="merge_and_unload"):
        apply_to_model(adapted, tokenizer, requests_for(method), quick(method))
