from contextlib import contextmanager

import pytest
import torch

from easyedit_relation import InputError, apply_to_model, last_batch
from easyedit_relation.data.requests import parse_request
from easyedit_relation.engine.delta import matrix_of
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.engine.workspace import Workspace
from easyedit_relation.methods.relink.claims import claims_of, standing
from easyedit_relation.methods.relink.detectors import Background, Wish
from easyedit_relation.methods.relink.neurons import NeuronPool
from easyedit_relation.methods.relink.wordings import Lexicon, Wording, Writer
from tests.tiny import ARCHITECTURES, REQUESTS, mills, quick, same_weights, tiny_model, weights_of


@pytest.fixture
def pool_in(tokenizer):
    @contextmanager
    def open_pool(model):
        hparams = quick("relink")
        network, prompter = hparams.open(model, tokenizer)
        with network.frozen(), Ledger.of(model).recording() as recording:
            work = Workspace(network, prompter, recording)
            statistics = hparams.statistics(work)
            yield work, NeuronPool(work, statistics), statistics.spectra([1])[1]

    return open_pool


def test_weighted_regressions_equal_their_normal_equations():
    torch.manual_seed(0)
    background, examples = Background.of(torch.randn(50, 8)), torch.randn(20, 8)
    problems = [(torch.randperm(20)[:n], torch.randn(n), torch.rand(n)) for n in (5, 12, 7, 1)]
    wishes = [list(map(Wish, *(column.tolist() for column in own))) for own in problems]
    for found, (chosen, wanted, weights) in zip(
        background.regressions(examples, wishes), problems, strict=True
    ):
        weighted = examples[chosen].T * weights
        dense = torch.linalg.solve(
            weighted @ examples[chosen] + background.moment, weighted @ wanted
        )
        torch.testing.assert_close(found, dense, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_gate_passes_its_signal_however_far_it_is_open(architecture, pool_in):
    model, (one, opening, signal) = tiny_model(architecture), torch.eye(32)[:3]
    inputs, output = torch.zeros(1, 4, 32), torch.randn(1, 32)
    inputs[0, :, :3] = torch.tensor([[1, 1, 0.4], [1, 3, 0.4], [1, 2, -0.5], [1, -3, 1.5]])
    with pool_in(model) as (work, pool, _):
        gates = pool.gates(1, opening[None], signal[None], [0], one)
        silent = work.network.mlp(1)(inputs)
        work.write(1, gates.update(output, 64))
        added = work.network.mlp(1)(inputs) - silent
    expected = torch.tensor([[0.4], [0.4], [-0.5], [0]]) * output
    torch.testing.assert_close(added[0], expected, atol=0.02, rtol=0)


def test_a_detector_is_a_penalised_regression():
    torch.manual_seed(0)
    background, examples = Background.of(torch.randn(200, 12) + 1), torch.randn(30, 12)
    (found,) = background.including(examples).detectors(examples, [([0, 1, 2], [3, 4])], ridge=2)
    penalty, x = 2 * (background.moment + examples.T @ examples / 30), examples[:5]
    dense = torch.linalg.solve(x.T @ x + penalty, x[:3].sum(0))
    torch.testing.assert_close(found, dense / (x[:3] @ dense).mean(), atol=1e-4, rtol=1e-4)


def test_freeing_neurons_in_turn_is_the_best_refit_of_the_rest(model, pool_in):
    with pool_in(model) as (work, pool, spectrum):
        matrix = matrix_of(model, work.network.projection(1))
        original, scores = matrix.clone(), torch.randn(3, 32)
        taken = [n for _ in range(2) for n in pool.ramps(1, scores, scores[0]).neurons]
    rest = [neuron for neuron in range(64) if neuron not in taken]
    moment = (
        spectrum.vectors.T * (spectrum.values + 1e-3 * spectrum.values.mean()) @ spectrum.vectors
    )
    expected = torch.zeros_like(original)
    expected[:, rest] = original @ moment[:, rest] @ moment[rest][:, rest].inverse()
    assert len(rest) == 58
    torch.testing.assert_close(matrix, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_switch_adds_its_output_by_its_clamped_score(architecture, pool_in):
    model = tiny_model(architecture)
    one, score, output = torch.eye(32)[0], torch.eye(32)[1:2], torch.randn(1, 32)
    inputs = torch.zeros(1, 4, 32)
    inputs[..., 0], inputs[..., 1] = 1, torch.tensor([-2, 0.5, 2, 9])
    with pool_in(model) as (work, pool, _):
        for name, parameter in work.network.mlp(1).named_parameters():
            if name.endswith("bias"):
                parameter.normal_()
        switches = pool.steps(1, score, one)
        silent = work.network.mlp(1)(inputs)
        work.write(1, switches.update(output, 64))
        added = work.network.mlp(1)(inputs) - silent
    torch.testing.assert_close(
        added[0], torch.tensor([[0], [0.5], [1], [1]]) * output, atol=0.02, rtol=0
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bfloat16_products_give_nearly_the_same_edit(architecture, tokenizer):
    def logits(precision):
        model, hparams = (
            tiny_model(architecture),
            quick("relink", precision=precision, mending_rounds=0),
        )
        apply_to_model(model, tokenizer, REQUESTS[2:], hparams)
        return model(torch.tensor([tokenizer(REQUESTS[2]["prompt"]).input_ids])).logits[0, -1]

    assert torch.cosine_similarity(logits("float32"), logits("bfloat16"), dim=0) > 0.9


def test_editing_a_subject_again_reuses_its_neurons(model, tokenizer):
    hparams = quick("relink", mending_rounds=0, layers=[0])
    for target in ("Peru", "Asia", "Italy"):
        apply_to_model(model, tokenizer, [{**REQUESTS[2], "target_new": target}], hparams)
    assert sum(map(len, Ledger.of(model).notes["relink neurons"]["taken"].values())) == 6


def test_an_earlier_edit_that_fails_is_mended_with_the_next_batch(tokenizer):
    model = tiny_model(n_inner=256)

    def neurons(subject):
        return Ledger.of(model).notes[f"relink subject: {subject}"]["neurons"]

    apply_to_model(model, tokenizer, REQUESTS[2:], quick("relink", mending_rounds=0))
    assert last_batch(model).failed == [1]
    first = neurons("Corfe")
    apply_to_model(model, tokenizer, REQUESTS[:1], quick("relink"))
    assert neurons("Corfe")[: len(first)] == first != neurons("Corfe")
    taken = Ledger.of(model).notes["relink neurons"]["taken"]
    assert sorted(neurons("Corfe") + neurons("Ada Lane")) == sorted(
        (layer, neuron) for layer, own in taken.items() for neuron in own
    )


def test_gates_fill_upwards(tokenizer):
    model = tiny_model(num_hidden_layers=6)
    hparams = quick("relink", layers=[0, 2, 4], mending_rounds=0)
    # Each takes two of a layer's 64 neurons, so these fill half of it.
    apply_to_model(model, tokenizer, mills(16), hparams)
    apply_to_model(model, tokenizer, REQUESTS[2:], hparams)
    neurons = Ledger.of(model).notes["relink subject: Corfe"]["neurons"]
    assert {layer for layer, _ in neurons} == {0, 4, 5}


def test_what_there_is_no_room_to_mend_is_listed_as_failed(model, tokenizer):
    apply_to_model(model, tokenizer, mills(20), quick("relink", layers=[0], mending_rounds=2))
    links = Ledger.of(model).notes["relink neurons"]["taken"][3]
    assert 40 < len(links) <= 48 and last_batch(model).failed


def test_a_full_layer_is_refused_and_nothing_changes(model, tokenizer):
    before = weights_of(model)
    with pytest.raises(InputError, match="no room"):
        apply_to_model(model, tokenizer, mills(30), quick("relink", layers=[0]))
    assert same_weights(model, before)


def test_a_reversal_overrules_both_earlier_claims():
    forth = REQUESTS[0]
    back = {**forth, "prompt": forth["old_prompt"], "old_prompt": forth["prompt"]}
    claims = [claims_of(parse_request(request)) for request in (forth, back)]
    assert standing(claims[0] + claims[1]) == claims[1]


def test_rewordings_keep_what_tells_two_relations_apart():
    writer = Writer(Lexicon(""), seed=0)
    plays, coaches = Wording("", " plays for the team"), Wording("", " coaches the team")
    assert all("coaches" in writer.reword(coaches, plays).words for _ in range(200))
    assert all("coaches" not in writer.unrelated(coaches).words for _ in range(200))
    was, now = Wording("", " was the head of"), Wording("", " is the head of")
    assert all(writer.reword(was, now).after == was.after for _ in range(200))
