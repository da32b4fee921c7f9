from copy import deepcopy

import pytest
import torch

from easyedit_relation import (
    FETransformer,
    ICEHyperParams,
    ICETrainer,
    InputError,
    apply_ice_to_model,
    hparams_for,
)
from easyedit_relation.engine.delta import matrix_of
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.methods.ice import settings as ice_settings
from tests.tiny import REQUESTS, mills, quick, same_weights, tiny_model, weights_of

FACTS = [
    {"prompt": "Ada Lane now coaches", "target_new": "the club", "context": ["One.", "It is so."]},
    {"prompt": "People say that Corfe is in", "target_new": "Europe"},
]


def midway(model, tokenizer, requests, method="ice", **settings):
    """A trainer whose change is not zero, and a plain copy of the model with that change."""
    trainer, edited = (
        ICETrainer(model, tokenizer, requests, quick(method, **settings)),
        deepcopy(model),
    )
    torch.manual_seed(1)
    for parameter in trainer.change.parameters:
        parameter.data.normal_(0, 0.05)
    for name, update in trainer.change.delta().items():
        matrix_of(edited, name).add_(update.dense())
    with trainer.network.frozen():
        loss, _ = trainer.backward(step=0)
    return trainer, edited, loss


def plain_loss(trainer, student, teacher, detach=True):
    """The paper's formula, a sequence at a time, on the continuations that were sampled."""

    def log_probs(model, prompt, rest):
        logits = model(torch.tensor([prompt + rest])).logits[0, len(prompt) - 1 :]
        return logits.log_softmax(1)

    hparams, total = trainer.hparams, 0
    continuations = iter(row for group in trainer.groups for row in group.continuations.tolist())
    for fact in trainer.facts:
        size, count = len(fact.answer), len(fact.in_context) * hparams.num_return_sequences
        for prompt in fact.in_context:
            for _ in range(hparams.num_return_sequences):
                rest = fact.answer + tuple(next(continuations))
                q, p = log_probs(student, fact.prompt, rest), log_probs(student, prompt, rest)
                target = log_probs(teacher, prompt, rest)[size:]
                target = target.detach() if detach else target
                learnt = (q + hparams.loss_in_context * p)[range(size), fact.answer].sum()
                divergence = (target.exp() * (target - q[size:])).sum()
                total += (hparams.ice_weight * divergence - learnt) / count
    return total / len(trainer.facts)


def gradients(model, names, loss):
    found = torch.autograd.grad(loss, [model.get_submodule(name).weight for name in names])
    return [g.T if model.config.model_type == "gpt2" else g for g in found]


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_return_sequences": 3, "ice_weight": 0.3, "max_new_tokens": 4, "token_budget": 64},
        {"static_target": True, "loss_in_context": False},
        {"sample_with_context": False},
        {"max_new_tokens": 1},
    ],
)
def test_the_loss_and_its_gradient_are_the_papers(architecture, settings, tokenizer):
    model = tiny_model(architecture)
    trainer, edited, loss = midway(model, tokenizer, FACTS, **settings)
    expected = plain_loss(trainer, edited, model if settings.get("static_target") else edited)
    torch.testing.assert_close(loss, expected.detach(), rtol=1e-4, atol=1e-4)
    wanted = gradients(edited, trainer.change.delta(), expected)
    for parameter, gradient in zip(trainer.change.parameters, wanted, strict=True):
        torch.testing.assert_close(parameter.grad, gradient, rtol=1e-3, atol=1e-4)


def test_no_gradient_flows_through_the_contextual_side(model, tokenizer):
    trainer, edited, _ = midway(model, tokenizer, FACTS, ice_weight=50)
    ours, names = trainer.change.parameters[0].grad, trainer.change.delta()
    detached, attached = (
        gradients(edited, names, plain_loss(trainer, edited, edited, detach))[0]
        for detach in (True, False)
    )
    assert (ours - detached).norm() < 1e-3 * ours.norm() < 0.01 * (ours - attached).norm()


def test_ft_l_asks_for_every_token_at_the_prompts_end(model, tokenizer):
    trainer, edited, loss = midway(model, tokenizer, FACTS[:1], "ft-l")
    (fact,) = trainer.facts
    log_probs = edited(torch.tensor([fact.prompt])).logits[0, -1].log_softmax(0)
    assert len(fact.answer) > 1
    torch.testing.assert_close(loss, -log_probs[list(fact.answer)].sum().detach())


def test_without_its_weight_ice_is_ft_m_and_with_it_never_is(tokenizer):
    def edited(method, **settings):
        return apply_ice_to_model(tiny_model(), tokenizer, FACTS[1:], quick(method, **settings))[0]

    assert same_weights(edited("ice", ice_weight=0), weights_of(edited("ft-m")))
    assert not same_weights(edited("ice", loss_in_context=False), weights_of(edited("ft-m")))


def test_no_weight_moves_further_than_the_clamp(model, tokenizer):
    apply_ice_to_model(model, tokenizer, FACTS, quick("ice", lr=0.1, norm_constraint=0.01))
    largest = max(update.dense().abs().max() for update in Ledger.of(model).delta.values())
    assert largest == pytest.approx(0.01)


def test_a_larger_batch_takes_longer_steps(model, tokenizer):
    delta = ICETrainer(model, tokenizer, mills(16), quick("ice", lr=1e-3, num_steps=1)).train()
    # Adam's first step is the rate itself.
    assert max(update.dense().abs().max() for update in delta.values()) == pytest.approx(2e-3, 1e-3)


@pytest.mark.parametrize("rank", [None, 8])
def test_training_stops_once_every_target_is_learnt(rank, model, tokenizer):
    settings = {"lr": 0.03, "norm_constraint": False, "num_steps": 300, "stop_loss": 3.5}
    trainer = ICETrainer(model, tokenizer, FACTS, quick("ice", **settings, lora_rank=rank))
    delta = trainer.train()
    assert 1 < len(trainer.losses) < 300 and trainer.losses[-1] < trainer.losses[0]
    assert delta.is_low_rank == bool(rank) and same_weights(model, weights_of(tiny_model()))


@pytest.mark.parametrize("itself", [True, False])
def test_a_model_writes_contexts_that_hold_the_fact(
    itself, model, tokenizer, model_folder, monkeypatch
):
    seen = []
    monkeypatch.setattr(
        ice_settings, "ICETrainer", lambda *args: seen.extend(args[2]) or ICETrainer(*args)
    )
    writer = "self" if itself else str(model_folder)
    monkeypatch.setattr("easyedit_relation.methods.ice.contexts.INSTRUCTION", "{}")
    apply_ice_to_model(model, tokenizer, FACTS, quick("ice", context_model=writer))
    assert seen[0].context == ("One.", "It is so.") and len(set(seen[1].context)) == 2
    assert all(c.startswith("People say that Corfe is in Europe. ") for c in seen[1].context)


def test_the_old_prompt_does_not_get_the_new_facts_context():
    forget, edit = FETransformer().transform([{**REQUESTS[0], "context": "It is so."}])
    assert (forget.context, edit.context) == ((), ("It is so.",))


def test_a_context_past_the_window_is_an_error_not_cut(model, tokenizer):
    with pytest.raises(InputError, match=r"record 2: .* window of 128"):
        apply_ice_to_model(
            model, tokenizer, [FACTS[0], {**FACTS[1], "context": "a " * 200}], quick("ice")
        )


@pytest.mark.parametrize("alg_name", ["ICE", "ICE-FT", "FT"])
def test_the_authors_names_and_keys_load(alg_name, tmp_path):
    path = tmp_path / "ice.yaml"
    path.write_text(f"alg_name: {alg_name}\nlr: 7e-4\nprint_kl: True\ngrad_norm_constraint: 5e-4")
    assert ICEHyperParams.from_hparams(path).alg_name == "ICE-FT"
    assert hparams_for("ice", "gpt2", path).lr == 7e-4


@pytest.mark.parametrize("lora_rank", [None, 2])
def test_training_in_bfloat16_follows_training_in_float32(lora_rank, model, tokenizer):
    def losses(precision):
        settings = {"num_steps": 6, "lr": 2e-2, "norm_constraint": False, "lora_rank": lora_rank}
        hparams = quick("ice", precision=precision, max_new_tokens=1, **settings)
        trainer = ICETrainer(model, tokenizer, REQUESTS, hparams)
        trainer.train()
        return trainer.losses

    exact = losses("float32")
    assert exact[-1] < 0.9 * exact[0] and losses("bfloat16") == pytest.approx(exact, rel=0.03)
