import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from easyedit_relation import InputError
from easyedit_relation.engine.delta import Update
from easyedit_relation.engine.history import KeyHistory
from easyedit_relation.engine.solve import LeastSquares, Spectrum, null_space_directions

WIDTH, OUTPUTS, USED = 24, 6, 8
seeds = st.integers(0, 10_000)


def spectrum():
    vectors = torch.linalg.qr(torch.randn(WIDTH, WIDTH, dtype=torch.float64)).Q
    values = torch.tensor([1.0] * USED + [1e-3] * (WIDTH - USED), dtype=torch.float64)
    return Spectrum.of(vectors * values @ vectors.T), vectors[:, USED:] @ vectors[:, USED:].T


@given(seeds, st.integers(1, 30), st.integers(0, 60), st.floats(0.1, 20), st.floats(0, 3))
def test_the_low_rank_solve_equals_equation_10(seed, edits, earlier, alpha, beta):
    torch.manual_seed(seed)
    found, projector = spectrum()
    keys, residuals, past = (
        torch.randn(shape, dtype=torch.float64)
        for shape in ((edits, WIDTH), (edits, OUTPUTS), (earlier, WIDTH))
    )
    chosen = torch.rand(edits) < 0.7
    history = KeyHistory()
    for label, key in enumerate(past):
        history = history.extended({(label,): key})
    assert (history.gram is not None) == (earlier > WIDTH)

    directions = null_space_directions(keys, found.null_space(0.02), history, alpha, beta)
    system = LeastSquares(keys, directions)
    update = system.update(system.fit(residuals, chosen))

    k, z, kp = keys.T, chosen.double().diag(), past.T
    inverse = (
        k @ z @ k.T @ projector + beta * kp @ kp.T @ projector + alpha * torch.eye(WIDTH)
    ).inverse()
    dense = residuals.T @ z @ k.T @ projector @ inverse
    torch.testing.assert_close(update.dense(), dense.float(), atol=1e-4, rtol=1e-4)


@given(seeds)
def test_a_projected_update_leaves_preserved_directions_alone(seed):
    torch.manual_seed(seed)
    space = spectrum()[0].null_space(0.02)
    keys = torch.randn(5, WIDTH)
    system = LeastSquares(keys, null_space_directions(keys, space, KeyHistory(), 1, 1))
    change = system.update(system.fit(torch.randn(5, OUTPUTS))).dense()
    assert (change @ space.preserved.T.float()).abs().max() < 1e-5 < change.abs().max()
    torch.testing.assert_close(space.project(space.project(keys)), space.project(keys))


@given(seeds)
def test_memits_solve_equals_its_dense_formula(seed):
    torch.manual_seed(seed)
    text, keys, residuals = torch.randn(99, WIDTH), torch.randn(5, WIDTH), torch.randn(5, OUTPUTS)
    moment = text.T @ text / len(text)
    system = LeastSquares(keys, Spectrum.of(moment).divide(keys, 30))
    dense = residuals.T @ keys @ (30 * moment + keys.T @ keys).inverse()
    torch.testing.assert_close(
        system.update(system.fit(residuals)).dense(), dense, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(("threshold", "cause"), [(2, "every direction"), (1e-6, "no direction")])
def test_an_empty_or_full_null_space_is_refused(threshold, cause):
    with pytest.raises(InputError, match=cause):
        spectrum()[0].null_space(threshold)


@given(seeds, st.lists(st.integers(1, 5), min_size=2, max_size=6))
def test_updates_add_up_and_their_rank_stays_bounded(seed, ranks):
    torch.manual_seed(seed)
    for outputs, inputs in ((OUTPUTS, WIDTH), (WIDTH, OUTPUTS)):
        first, *rest = (Update(torch.randn(outputs, r), torch.randn(r, inputs)) for r in ranks)
        total = sum(rest, first)
        torch.testing.assert_close(total.dense(), sum((u.dense() for u in rest), first.dense()))
        assert len(total.right) == min(sum(ranks), OUTPUTS)


def test_a_key_that_is_edited_again_replaces_its_earlier_self():
    keys = torch.randn(7, 4)
    history = KeyHistory().extended({(i,): keys[i] for i in range(6)}).extended({(0,): keys[6]})
    torch.testing.assert_close(history.gram.float(), keys[1:].T @ keys[1:])
