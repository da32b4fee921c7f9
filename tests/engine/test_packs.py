import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from easyedit_relation.engine.generation import Sampling, generate
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.readers import LayerReader, likelihoods
from easyedit_relation.engine.tree import TokenTree
from tests.tiny import ARCHITECTURES, tiny_model

# Few distinct tokens, so that sequences share prefixes.
sequences = st.lists(st.lists(st.integers(2, 4), min_size=2, max_size=40).map(tuple), min_size=1)
PROMPTS = [(5, 6, 7), (5, 6, 8, 9), (5,), (5, 6, 7), tuple(range(10, 60))]


@given(sequences)
def test_a_tree_has_one_node_for_each_distinct_prefix(sequences):
    tree = TokenTree()
    for sequence in sequences:
        assert [tree.tokens[node] for node in tree.add(sequence)] == list(sequence)
    assert len(tree) == len({s[:end] for s in sequences for end in range(1, len(s) + 1)})


@given(sequences, st.integers(4, 200))
def test_likelihoods_equal_a_plain_pass_whatever_the_budget(sequences, budget):
    network = Network(tiny_model())
    network.token_budget = budget
    with network.frozen():
        found = likelihoods(network, [(s[:1], s[1:]) for s in sequences])
        for sequence, scored in zip(sequences, found, strict=True):
            log_probs = network.model(torch.tensor([sequence])).logits[0].log_softmax(1)
            expected = log_probs[range(len(sequence) - 1), sequence[1:]]
            assert scored.log_probs == pytest.approx(expected.tolist(), abs=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_greedy_decoding_equals_that_of_plain_passes(architecture):
    network = Network(tiny_model(architecture))
    with network.frozen():
        found = generate(network, PROMPTS, [6, 3, 6, 2, 6])
        for prompt, continuation in zip(PROMPTS, found, strict=True):
            logits = network.model(torch.tensor([[*prompt, *continuation.tokens[:-1]]])).logits
            assert continuation.tokens == logits[0, len(prompt) - 1 :].argmax(1).tolist()
    assert [len(continuation.tokens) for continuation in found] == [6, 3, 6, 2, 6]


def test_samples_follow_the_models_distribution_and_not_the_batching(model):
    network = Network(model)
    with network.frozen():
        drawn = generate(network, [(5, 6)] * 3000, [1] * 3000, sampling=Sampling(0, top_k=3))
        logits, tokens = model(torch.tensor([[5, 6]])).logits[0, -1].topk(3)
        network.token_budget = 16
        again = generate(network, [(5, 6)] * 3000, [1] * 3000, sampling=Sampling(0, top_k=3))
    shares = [sum(c.tokens == [token] for c in drawn) / 3000 for token in tokens.tolist()]
    assert shares == pytest.approx(logits.softmax(0).tolist(), abs=0.03)
    assert [c.tokens for c in drawn] == [c.tokens for c in again]


def test_a_reader_sees_weights_that_change_above_its_settled_layer(model):
    network = Network(model)
    with network.frozen():
        reader = LayerReader(network, PROMPTS)
        reader.settle(1)
        model.transformer.h[1].mlp.c_proj.weight *= 2
        for prompt, output in zip(PROMPTS, reader.outputs(2), strict=True):
            states = model(torch.tensor([prompt]), output_hidden_states=True).hidden_states
            torch.testing.assert_close(output, states[3][0, -1], atol=1e-4, rtol=1e-4)
