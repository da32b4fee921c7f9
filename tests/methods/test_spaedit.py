import pytest
import torch

from easyedit_relation import (
    InputError,
    RelationEditor,
    SPaEditHyperParams,
    apply_to_model,
    last_batch,
)
from easyedit_relation.data.requests import Request
from easyedit_relation.engine.history import KeyHistory
from easyedit_relation.engine.solve import LeastSquares, Spectrum
from easyedit_relation.methods.locate import LayerProblem, Plan
from tests.tiny import REQUESTS, quick, same_weights, tiny_model, weights_of

WIDTH, USED = 40, 10
PROJECTOR = (torch.arange(WIDTH) >= USED).double().diag()


def problem_of(count, noise=0.1):
    torch.manual_seed(0)
    keys = torch.randn(count, WIDTH)
    return LayerProblem(
        requests=[Request("p", "s", "t", position=i, forgets=i % 2 == 1) for i in range(count)],
        keys=keys,
        residuals=torch.randn(count, 5) * torch.linspace(0.3, 3, count)[:, None],
        probe_keys=keys[:, None] + noise * torch.randn(count, 3, WIDTH),
        history=KeyHistory({(i,): torch.randn(WIDTH) for i in range(3)}),
        spectrum=Spectrum((torch.arange(WIDTH) < USED) + 1e-4, torch.eye(WIDTH)),
    )


def test_the_absolute_pace_is_algorithm_1():
    problem, hparams = problem_of(12), SPaEditHyperParams(pace="absolute", lambda0=2, beta=0.5)
    k, v, kp = (
        problem.keys.T.double(),
        problem.residuals.T.double(),
        problem.history.matrix().T.double(),
    )
    w, pace, admitted = torch.zeros(5, WIDTH, dtype=torch.float64), 2, []
    for _ in range(20):
        z = ((w @ k - v).square().sum(0) <= pace).double().diag()
        system = k @ z @ k.T @ PROJECTOR + 0.5 * kp @ kp.T @ PROJECTOR + 10 * torch.eye(WIDTH)
        w, pace = w + (v - w @ k) @ z @ k.T @ PROJECTOR @ system.inverse(), 1.1 * pace
        admitted.append(int(z.sum()))
    assert 0 < admitted[0] < admitted[-1] < 12
    torch.testing.assert_close(hparams.solve(problem).dense(), w.float(), atol=1e-4, rtol=1e-4)


def test_admitting_nothing_is_an_error():
    with pytest.raises(InputError, match="admits no edit"):
        SPaEditHyperParams(pace="absolute", lambda0=1e-6).solve(problem_of(4))


def test_the_relative_pace_admits_the_easy_first_and_then_all():
    problem, hparams = problem_of(12), SPaEditHyperParams()
    system = LeastSquares(problem.keys, hparams.directions(problem))
    stages = list(hparams.stages(system, problem.residuals, torch.ones(12, dtype=torch.bool)))
    assert [int(stage.admitted.sum()) for stage in stages[:4]] == [4, 8, 12, 12]
    assert stages[0].admitted[problem.residuals.norm(dim=1).argsort()[:4]].all()


@pytest.mark.parametrize("validation", ["prefixes", "holdout"])
@pytest.mark.parametrize("count", [1, 12])
def test_every_edit_is_applied(validation, count):
    problem = problem_of(count)
    change = SPaEditHyperParams(validation=validation).solve(problem).dense()
    left = (problem.keys @ change.T - problem.residuals).norm(dim=1)
    assert (left < 0.7 * problem.residuals.norm(dim=1).clamp_min(2)).all()


def test_it_stops_sooner_where_fresh_keys_stop_gaining():
    def misfit(noise):
        problem = problem_of(20, noise)
        change = SPaEditHyperParams().solve(problem).dense()
        return (problem.keys @ change.T - problem.residuals).norm()

    assert misfit(noise=0) < misfit(noise=2) / 2


def test_without_the_curriculum_it_is_alphaedit(model, tokenizer):
    apply_to_model(model, tokenizer, REQUESTS, quick("spaedit", curriculum=False))
    other, _ = apply_to_model(tiny_model(), tokenizer, REQUESTS, quick("alphaedit"))
    assert same_weights(model, weights_of(other))


def test_a_later_batch_spares_earlier_keys(tokenizer):
    def disturbance(beta):
        model, hparams = tiny_model(), quick("alphaedit", beta=beta, L2=0.01)
        apply_to_model(model, tokenizer, REQUESTS[:1], hparams)
        name, keys = next(iter(last_batch(model).keys.items()))
        apply_to_model(model, tokenizer, REQUESTS[1:], hparams)
        return (last_batch(model).delta[name].dense() @ next(iter(keys.values()))).norm()

    assert disturbance(beta=100) < disturbance(beta=0) / 10


@pytest.mark.parametrize(("prompt", "afresh"), [("Corfe is in", True), ("Corfe sells", False)])
def test_a_prompt_edited_again_gets_the_target_of_a_first_edit(prompt, afresh, tokenizer):
    def target_after(*earlier):
        editor = RelationEditor(tiny_model(), hparams=quick("spaedit"), tokenizer=tokenizer)
        for request in earlier:
            editor.edit([request], evaluate=False)
        with editor.workspace() as work:
            return Plan(work, [Request(prompt, "Corfe", "Asia")], editor.hparams).targets()

    first = {"prompt": "Corfe is in", "subject": "Corfe", "target_new": "Europe"}
    assert torch.equal(target_after(first), target_after()) == afresh
