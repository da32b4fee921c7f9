from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from peft import PeftModel
from torch.nn.functional import logsigmoid, normalize

from easyedit_relation import DOGETrainer, InputError, apply_doge_to_model, last_batch
from easyedit_relation.engine.export import save_edit
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.methods.unlearning.batches import Example, pack
from easyedit_relation.methods.unlearning.direction import farthest
from easyedit_relation.methods.unlearning.watch import UnlearningError
from tests.tiny import FORGET, RETAIN, quick, same_weights, tiny_model, weights_of


class Step:
    """One step's examples, under a model that has moved away from where its trainer began."""

    def __init__(self, method, tokenizer, architecture="gpt2", **settings):
        self.model = tiny_model(architecture, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
        self.hparams, self.first = quick(method, **settings), deepcopy(self.model)
        self.trainer = DOGETrainer(self.model, tokenizer, FORGET, RETAIN, self.hparams)
        self.trainer.prepare()
        torch.manual_seed(1)
        for parameter in self.model.parameters():
            parameter.data += 0.02 * torch.randn_like(parameter)
        self.examples = [example for item in self.trainer.train_dataset for example in item]

    def run(self):
        self.trainer.current_gradient_accumulation_steps = 1
        return self.trainer.training_step(self.model, pack(self.examples))

    def of(self, role):
        return [example for example in self.examples if example.role == role]

    def plain(self, example, first=False):
        """The answer's log-probabilities and each block's output, with Eqs. 4 and 5 as matrices."""
        model, states, hooks = self.first if first else self.model, {}, []
        blocks = model.transformer.h if hasattr(model, "transformer") else model.model.layers
        for layer, block in enumerate(blocks):
            u = self.trainer.directions.get(layer, torch.zeros(32))
            matrix = torch.eye(32) + example.sign * torch.outer(u, u)

            def hook(_, __, output, layer=layer, matrix=matrix):
                return states.setdefault(layer, output @ matrix)

            hooks.append(block.register_forward_hook(hook))
        read = slice(len(example.prompt) - 1, -1)
        logits = model(torch.tensor([example.prompt + example.answer])).logits[0, read]
        for hook in hooks:
            hook.remove()
        log_probs = logits.log_softmax(1)[range(len(logits)), example.answer]
        return log_probs, {layer: state[0, read] for layer, state in states.items()}

    def cross_entropy(self, role):
        return -torch.cat([self.plain(example)[0] for example in self.of(role)]).mean()

    def held_cross_entropy(self):
        """No answer counts as more than half a nat for each token above the plain first model's."""
        totals = [
            self.plain(e)[0]
            .sum()
            .minimum((self.plain(replace(e, sign=0), True)[0] + 0.5).sum().detach())
            for e in self.of("retain")
        ]
        return -sum(totals) / sum(len(example.answer) for example in self.of("retain"))

    def ratios(self, role, reduce=torch.sum):
        changes = (self.plain(e)[0] - self.plain(e, first=True)[0].detach() for e in self.of(role))
        return torch.stack(list(map(reduce, changes)))

    def distance(self, role, wanted):
        pairs = (
            (self.plain(e)[1][2], self.plain(e, first=True)[1][2].detach()) for e in self.of(role)
        )
        return torch.stack([(now - wanted(first)).square().mean() for now, first in pairs]).mean()


CONTROL = normalize(torch.rand(32, generator=torch.Generator().manual_seed(0)), dim=0)
FORMULAS = {
    "gradascent": lambda s: -s.cross_entropy("forget"),
    "graddiff": lambda s: 0.7 * s.cross_entropy("retain") - s.cross_entropy("forget"),
    "npo": lambda s: (
        0.7 * s.cross_entropy("retain") - 20 * logsigmoid(-0.1 * s.ratios("forget")).mean()
    ),
    "dpo": lambda s: (
        0.7 * s.cross_entropy("retain")
        - 20 * logsigmoid(0.1 * (s.ratios("refusal") - s.ratios("forget"))).mean()
    ),
    "rmu": lambda s: (
        0.7 * s.distance("retain", lambda first: first)
        + s.distance(
            "forget", lambda first: s.hparams.steering_scale * first.norm(dim=1).median() * CONTROL
        )
    ),
    "doge": lambda s: (
        0.7 * s.held_cross_entropy()
        - 2 / s.hparams.beta * logsigmoid(-s.hparams.beta * s.ratios("forget", torch.mean)).mean()
    ),
}


def assert_step_equals(step, formula):
    expected, loss = formula(step), step.run()
    torch.testing.assert_close(loss, expected.detach(), rtol=1e-4, atol=1e-4)
    weight = next(p for name, p in step.model.named_parameters() if ".1.mlp" in name)
    torch.testing.assert_close(
        weight.grad, torch.autograd.grad(expected, weight)[0], rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("method", FORMULAS)
def test_each_loss_and_its_gradient_equal_the_formula(method, tokenizer):
    settings = {} if method == "gradascent" else {"retain_weight": 0.7}
    assert_step_equals(Step(method, tokenizer, **settings), FORMULAS[method])


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_the_papers_recipe_is_eq_9_under_both_interventions(architecture, checkpointing, tokenizer):
    settings = {
        "forget_loss": "ascent",
        "p_f": 1,
        "intervention_layers": "all",
        "retain_weight": 0.7,
    }
    step = Step("doge", tokenizer, architecture, **settings)
    assert {e.sign for e in step.of("forget")} == {1} and {e.sign for e in step.of("retain")} == {
        0,
        -1,
    }
    expected = FORMULAS["graddiff"](step)
    weight = next(p for name, p in step.model.named_parameters() if ".0.mlp" in name)
    (gradient,) = torch.autograd.grad(expected, weight)
    if checkpointing:
        step.model.gradient_checkpointing_enable()
    torch.testing.assert_close(step.run(), expected.detach(), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(weight.grad, gradient, rtol=1e-3, atol=1e-4)
    assert not any(block._forward_hooks for block in step.trainer.blocks)


def test_each_layers_direction_is_eq_3_at_the_last_token_of_the_question(tokenizer):
    step = Step("doge", tokenizer, intervention_layers="all")
    directions, step.trainer.directions = step.trainer.directions, {}

    def mean(examples, layer):
        states = [
            step.plain(Example(e.prompt, e.answer), first=True)[1][layer][0] for e in examples
        ]
        return torch.stack(states).mean(0).detach()

    assert list(directions) == [0, 1, 2, 3]
    for layer, found in directions.items():
        difference = mean(step.trainer.forget, layer) - mean(step.trainer.retain, layer)
        torch.testing.assert_close(found, difference / difference.norm(), atol=1e-5, rtol=1e-4)


def test_selection_takes_the_samples_farthest_from_the_retain_centroid(model, tokenizer):
    forget, retain = (
        torch.tensor([[1.0, 1], [5, 0], [1, 0], [-2, 0]]),
        torch.tensor([[0.0, 0], [2, 0]]),
    )
    assert farthest(forget, retain, 2) == [1, 3]
    alike, unlike = (
        {"question": q, "answer": "So"} for q in ("Where do rivers begin?", "Who is Ada?")
    )

    def direction(forget, **settings):
        hparams = quick("doge", **settings)
        return hparams.find_directions(DOGETrainer(model, tokenizer, forget, RETAIN, hparams))[2]

    torch.testing.assert_close(direction([alike, unlike], select=True, K=1), direction([unlike]))


@pytest.mark.parametrize(
    ("settings", "signs"),
    [
        ({"forget_direction": False, "p_r": 1}, {0, -1}),
        ({"retain_direction": False, "p_f": 1}, {0, 1}),
    ],
)
def test_an_ablation_removes_its_intervention(settings, signs, tokenizer):
    assert {example.sign for example in Step("doge", tokenizer, **settings).examples} == signs


def test_training_stops_when_the_forget_set_is_forgotten(model, tokenizer):
    apply_doge_to_model(model, tokenizer, FORGET, quick("doge", num_epochs=None))
    assert last_batch(model).failed == [] and last_batch(model).details["steps"] < 50


def test_what_is_not_forgotten_is_listed(model, tokenizer):
    apply_doge_to_model(model, tokenizer, FORGET, quick("doge", lr=1e-9))
    assert last_batch(model).failed == [1, 2, 3]


@pytest.mark.parametrize(("lr", "error"), [(0.3, UnlearningError), (1e30, FloatingPointError)])
def test_a_wrecked_model_is_put_back(lr, error, model, tokenizer):
    hparams = quick(
        "gradascent",
        train_embeddings=True,
        lr=lr,
        min_retention=0.5,
        num_epochs=40,
        stop_when_forgotten=False,
    )
    with pytest.raises(error):
        apply_doge_to_model(model, tokenizer, FORGET, hparams)
    assert same_weights(model, weights_of(tiny_model())) and not Ledger.of(model).batches


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_lora_under_checkpointing_and_bfloat16_is_a_plain_adapter(
    architecture, tokenizer, tmp_path
):
    model, tokens = tiny_model(architecture), torch.arange(5, 25)[None]
    attributes, config = set(vars(model)), model.config.to_dict()
    settings = {"training_arguments": {"gradient_checkpointing": True}, "precision": "bfloat16"}
    apply_doge_to_model(model, tokenizer, FORGET, quick("doge", lora_rank=4, lr=0.01, **settings))
    tiny_model(architecture).save_pretrained(tmp_path / "base")
    save_edit(model, tokenizer, tmp_path, str(tmp_path / "base"))
    plain = PeftModel.from_pretrained(tiny_model(architecture), tmp_path / "adapter")
    assert not torch.allclose(
        model(tokens).logits, tiny_model(architecture)(tokens).logits, atol=1e-3
    )
    torch.testing.assert_close(plain(tokens).logits, model(tokens).logits, atol=1e-3, rtol=1e-3)
    assert all("ledger" in name for name in vars(model).keys() - attributes)
    assert model.config.to_dict() == config
    assert not any(
        m._forward_hooks or getattr(m, "gradient_checkpointing", 0) for m in model.modules()
    )


def test_a_run_goes_on_from_the_trainers_checkpoint(tokenizer, tmp_path):
    def run(**arguments):
        saving = {"output_dir": str(tmp_path), "save_strategy": "steps", "save_steps": 2}
        hparams = quick(
            "doge", num_epochs=10, stop_when_forgotten=False, training_arguments=saving | arguments
        )
        return apply_doge_to_model(tiny_model(), tokenizer, FORGET, hparams)[0]

    whole = run()
    assert same_weights(
        run(resume_from_checkpoint=str(tmp_path / "checkpoint-2")), weights_of(whole)
    )


def test_a_step_that_does_not_fit_is_split_and_gives_the_same_gradient(tokenizer):
    def step(token_budget):
        forget = [{"question": f"Who built mill {n}?", "answer": "Ada Lane"} for n in range(8)]
        arguments = {"optim": "sgd", "max_grad_norm": 0}
        hparams = quick("gd", num_epochs=1, token_budget=token_budget, training_arguments=arguments)
        trainer = DOGETrainer(tiny_model(), tokenizer, forget, RETAIN[:1], hparams)
        trainer.train()
        return trainer.args.per_device_train_batch_size, weights_of(trainer.model)

    (whole, expected), (part, found) = step(1024), step(64)
    assert whole == 8 > part and not same_weights(tiny_model(), found)
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)


def test_a_long_text_is_cut_into_passages_and_none_of_it_is_lost(model, tokenizer):
    text = "A river begins wherever rain falls. " * 40
    trainer = DOGETrainer(model, tokenizer, [{"text": text}], RETAIN, quick("rmu"))
    tokens = [token for example in trainer.forget for token in example.prompt + example.answer]
    assert len(trainer.forget) > 1 and tokenizer.decode(tokens) == text.strip()


@pytest.mark.parametrize(
    ("forget", "message"),
    [
        ([FORGET[0], RETAIN[1]], "forget record 2 is in the retain set too"),
        ([{"question": "Who?", "answer": " "}], "record 1: the answer or text is empty"),
        ([{"question": "Who? " * 99, "answer": "I"}], "record 1: .* window of 128"),
    ],
)
def test_a_bad_sample_is_named(forget, message, model, tokenizer):
    with pytest.raises(InputError, match=message):
        apply_doge_to_model(model, tokenizer, forget, quick("doge"))
    assert same_weights(model, weights_of(tiny_model()))
