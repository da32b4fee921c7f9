import math

import pytest
import torch

from easyedit_relation import NSEHyperParams, apply_to_model, last_batch
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.methods.nse import active_neurons
from easyedit_relation.methods.prune import damping
from easyedit_relation.methods.rect import sparsify
from tests.methods.test_spaedit import problem_of
from tests.tiny import REQUESTS, quick, tiny_model

NAME = "transformer.h.1.mlp.c_proj"


def change_by(method, tokenizer, batches=(REQUESTS,), **settings):
    model = tiny_model()
    for batch in batches:
        apply_to_model(model, tokenizer, batch, quick(method, **settings))
    return Ledger.of(model).delta[NAME].dense(), model


def test_rect_keeps_the_largest_relative_changes(tokenizer):
    change, weight = torch.tensor([[4.0, -1], [2, 3]]), torch.tensor([[100.0, 0.1], [1, 10]])
    assert sparsify(change, weight, 0.5).tolist() == [[0, -1], [2, 0]]
    (sparse, _), (dense, _) = change_by("rect", tokenizer), change_by("memit", tokenizer)
    kept = sparse != 0
    assert kept.float().mean() == pytest.approx(0.4, abs=0.001)
    torch.testing.assert_close(sparse[kept], dense[kept])


def test_prune_damps_only_singular_values_above_the_ceiling():
    left, right = (torch.linalg.qr(torch.randn(n, 3)).Q for n in (5, 7))
    change = left * torch.tensor([20.0, 4, 1]) @ right.T
    expected = left * torch.tensor([2 + math.log(10), 2 + math.log(2), 1]) @ right.T
    torch.testing.assert_close(change + damping(change, 2, math.e).dense(), expected)


def test_prune_damps_the_accumulated_update_once(tokenizer):
    strong = {"v_lr": 5, "clamp_norm_factor": 50, "mom2_update_weight": 1}
    batches = [REQUESTS[:1], REQUESTS[1:]]
    raw, _ = change_by("memit", tokenizer, batches, **strong)
    damped, model = change_by("prune", tokenizer, batches, **strong)
    assert len(last_batch(model).provisional[NAME].right) > 0
    ceiling = float(torch.linalg.matrix_norm(Ledger.of(model).original(NAME), ord=2))
    torch.testing.assert_close(
        damped, raw + damping(raw, ceiling, math.e).dense(), atol=0.02, rtol=0
    )


def test_nse_solves_memits_problem_on_the_active_neurons():
    assert active_neurons(torch.tensor([[1.0, -5, 0, 2], [0, 1, 0, 1]]), 0.8).tolist() == [1, 3]
    problem = problem_of(3)
    neurons = active_neurons(problem.keys, 0.8)
    k, kp = problem.keys[:, neurons], problem.history.matrix()[:, neurons]
    cost = 500 * problem.spectrum.values[neurons].diag() + k.T @ k + kp.T @ kp
    expected = torch.zeros(5, 40)
    expected[:, neurons] = problem.residuals.T @ k @ cost.inverse()
    found = NSEHyperParams(mom2_update_weight=500).solve(problem).dense()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_nse_repeats_only_while_edits_fall_short(tokenizer):
    for tolerance, rank in ((1, 3), (0, 9)):
        _, model = change_by("nse", tokenizer, residual_tolerance=tolerance)
        assert len(last_batch(model).delta[NAME].right) == rank
