from dataclasses import replace

import pytest
import torch

from easyedit_relation.engine.network import Network
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.engine.targets import Goal, Objective, optimise_targets
from tests.tiny import ARCHITECTURES, REQUESTS, same_weights, tiny_model, weights_of

OBJECTIVE = Objective(
    layer=1,
    loss_layer=3,
    fact_token="subject_last",
    steps=6,
    learning_rate=0.05,
    weight_decay=0.5,
    kl_factor=0.5,
    clamp_norm_factor=0.2,
    stop_loss=0.05,
    prefixes_per_step=None,
    precision="float32",
)


@pytest.fixture
def goals(tokenizer):
    encode = Prompter(tokenizer, 128).encode
    return [
        Goal(
            tuple(
                encode(r["prompt"], r["subject"], answer, p) for p in ("", "It is. ", "The river. ")
            ),
            encode(f"{r['subject']} is a", r["subject"]),
        )
        for r in REQUESTS
        for answer in (r["target_new"], "I don't know")
    ]


def plain_target(network, goal, objective):
    """One goal alone, with a whole forward pass for each prompt. Also returns the steps taken."""
    model, shift = network.model, torch.zeros(network.hidden_size, requires_grad=True)
    optimiser = torch.optim.Adam([shift], lr=objective.learning_rate)
    states = {}

    def forward(tokens, position):
        def hook(layer):
            def add_shift(module, inputs, output):
                hidden = output[0] if isinstance(output, tuple) else output
                if layer == objective.layer:
                    states.setdefault("initial", hidden[0, position].detach().clone())
                    hidden[0, position] += shift
                states[layer] = hidden[0]

            return network.blocks[layer].register_forward_hook(add_shift)

        with hook(objective.layer), hook(objective.loss_layer):
            logits = model(torch.tensor([tokens])).logits[0]
        if objective.loss_layer == network.depth - 1:
            return logits, logits
        return model.lm_head(network.final_norm(states[objective.loss_layer])), logits

    for step in range(objective.steps - 1):
        bare, *prefixed = goal.examples
        if objective.prefixes_per_step:
            prefixed = [prefixed[step % len(prefixed)]]
        surprisals = []
        for example in [bare, *prefixed]:
            position = example.position(objective.fact_token)
            logits, _ = forward(example.prompt + example.answer[:-1], position)
            answer = torch.tensor(example.answer)
            surprisals.append(torch.nn.functional.cross_entropy(logits[-len(answer) :], answer))
        position = goal.essence.position(objective.fact_token)
        essence = forward(goal.essence.prompt, position)[1][position].log_softmax(0)
        reference = states.setdefault("reference", essence.detach())
        drift = torch.nn.functional.kl_div(reference, essence, log_target=True, reduction="sum")
        size = states["initial"].norm()
        loss = torch.stack(surprisals).mean() + objective.kl_factor * drift
        loss = loss + objective.weight_decay * shift.norm() / size**2
        if loss < objective.stop_loss:
            return states["initial"] + shift.detach(), step
        (shift.grad,) = torch.autograd.grad(loss, shift)
        optimiser.step()
        shift.data *= min(1, objective.clamp_norm_factor * size / shift.data.norm())
    return states["initial"] + shift.detach(), objective.steps - 1


def compare(network, goals, objective):
    with network.frozen():
        batched = optimise_targets(network, goals, objective)
    plain, steps = zip(*(plain_target(network, goal, objective) for goal in goals), strict=True)
    torch.testing.assert_close(batched, torch.stack(plain), atol=2e-3, rtol=1e-3)
    return steps


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_batched_targets_equal_plain_ones(architecture, goals):
    compare(Network(tiny_model(architecture)), goals, OBJECTIVE)


@pytest.mark.parametrize(
    "change",
    [
        {"loss_layer": 2},
        {"fact_token": "last"},
        {"fact_token": "subject_first"},
        {"prefixes_per_step": 1},
    ],
    ids=str,
)
def test_they_are_equal_under_each_setting(model, goals, change):
    compare(Network(model), goals, replace(OBJECTIVE, **change))


@pytest.mark.parametrize("budget", [8, 60])
def test_each_goal_stops_by_its_own_loss_whatever_the_budget(model, goals, budget):
    network = Network(model)
    network.token_budget = budget
    steps = compare(
        network,
        goals,
        replace(
            OBJECTIVE,
            stop_loss=6.4,
            fact_token="last",
            steps=10,
            clamp_norm_factor=2,
            learning_rate=0.4,
            kl_factor=0.01,
        ),
    )
    assert len(set(steps)) > 2 and min(steps) > 0


@pytest.mark.parametrize(
    ("architecture", "weight_decay"), [("gpt2", 0.5), *((name, 0) for name in ARCHITECTURES)]
)
def test_bfloat16_products_give_nearly_the_same_shifts_and_leave_the_weights(
    architecture, weight_decay, goals
):
    """Every goal's shift, not just their mean.

    With weight decay that is false of some random models. On the tiny Llama the decay pulls one
    shift back from a norm of 0.28 to 0.12 in three steps, and what is left has little direction:
    its cosine is 0.77, against 0.99 without the decay, which is computed in float32 in any case.
    """
    model, objective = tiny_model(architecture), replace(OBJECTIVE, weight_decay=weight_decay)
    network, before = Network(model), weights_of(model)
    with network.frozen():
        start, exact, fast = (
            optimise_targets(network, goals, replace(objective, **change))
            for change in ({"steps": 1}, {}, {"precision": "bfloat16"})
        )
    assert not torch.equal(exact, fast)
    assert torch.cosine_similarity(exact - start, fast - start).min() > 0.95
    assert same_weights(model, before) and model.lm_head.weight.dtype == torch.float32
