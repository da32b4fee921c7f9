from contextlib import contextmanager
from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from easyedit_relation import InputError, RelinkHyperParams, apply_to_model, last_batch
from easyedit_relation.data.files import ASIDES, RELATIONS, read_paragraphs
from easyedit_relation.data.requests import parse_request
from easyedit_relation.engine.delta import matrix_of
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.engine.workspace import Workspace
from easyedit_relation.methods.grammar import Clause, PromptTemplate
from easyedit_relation.methods.relink import frames
from easyedit_relation.methods.relink.calibration import calibrate
from easyedit_relation.methods.relink.claims import claims_of, standing
from easyedit_relation.methods.relink.detectors import fit_between, fit_detectors
from easyedit_relation.methods.relink.layout import Layout
from easyedit_relation.methods.relink.mentions import Mentions
from easyedit_relation.methods.relink.neurons import NeuronPool
from easyedit_relation.methods.relink.pruning import DAMPING, prune
from easyedit_relation.methods.relink.sampler import ExampleSampler
from easyedit_relation.metrics import templates
from tests.tiny import (
    ARCHITECTURES,
    REQUESTS,
    mills,
    quick,
    same_weights,
    tiny_model,
    tiny_tokenizer,
    weights_of,
)


@pytest.fixture
def pool_in(tokenizer):
    @contextmanager
    def open_pool(model):
        hparams = quick("relink")
        network, prompter = hparams.open(model, tokenizer)
        with network.frozen(), Ledger.of(model).recording() as recording:
            work = Workspace(network, prompter, recording)
            statistics = hparams.statistics(work)
            pool, (calibration,) = NeuronPool(work, statistics), calibrate(statistics, [1]).values()
            yield work, pool, calibration, statistics.moment(1)

    return open_pool


@pytest.fixture
def sampler_for(model, tokenizer):
    network, prompter = quick("relink").open(model, tokenizer)

    def make(request, chats=False):
        claims = {request["subject"]: claims_of(parse_request(request))}
        return ExampleSampler(network, prompter, claims, ["It rained all day"], chats, Random(0))

    with network.frozen():
        yield make


def neurons_of(model, subject):
    return Ledger.of(model).notes[f"relink subject: {subject}"]["neurons"]


def test_a_fit_between_equal_bounds_is_a_weighted_ridge_regression():
    torch.manual_seed(0)
    inputs, wanted, weights = torch.randn(40, 6), torch.randn(40, 1), torch.rand(40, 1)
    (found,) = fit_between(inputs, torch.eye(6), wanted, wanted, weights, 2, weights[:, 0] > 0)
    weighted = inputs.T * weights.T
    dense = torch.linalg.solve(weighted @ inputs + 2 * torch.eye(6), weighted @ wanted)
    torch.testing.assert_close(found, dense[:, 0], atol=1e-3, rtol=1e-3)


def test_detectors_are_on_at_their_own_rows_alone_and_have_a_bias():
    torch.manual_seed(0)
    inputs, negatives = torch.randn(2, 600, 16) + 3 * torch.eye(16)[0]
    on = torch.eye(6, 2, dtype=torch.bool).repeat(100, 1)
    inputs[:, 1:3] += 12 * on
    inputs[:, 0], negatives[:, 0] = 3, 3
    found = fit_detectors(inputs, negatives, on)
    assert torch.equal(inputs @ found.scores.T > 0.5, on)
    assert (negatives @ found.scores.T).max() < 0.5
    torch.testing.assert_close(inputs[on.any(1)] @ found.one, torch.ones(200), atol=0.02, rtol=0)


def test_freeing_neurons_in_turn_is_the_best_refit_of_the_rest(model, pool_in):
    keys = torch.randn(9, 64, generator=torch.Generator().manual_seed(0))
    with pool_in(model) as (work, pool, calibration, moment):
        matrix = matrix_of(model, work.network.projection(1))
        original = matrix.clone()
        for count in (3, 6):
            pool.reserve(1, count, calibration, keys)
    taken = Ledger.of(model).notes["relink neurons"]["taken"][1]
    rest = [neuron for neuron in range(64) if neuron not in taken]
    moment += keys.T @ keys / len(keys)
    moment += torch.diag(DAMPING * (moment.diag() + moment.diag().median()))
    expected = torch.zeros_like(original)
    expected[:, rest] = original @ moment[:, rest] @ moment[rest][:, rest].inverse()
    assert len(rest) == 58
    torch.testing.assert_close(matrix, expected, atol=1e-3, rtol=1e-3)


def test_of_two_neurons_that_stand_in_for_each_other_only_one_is_pruned():
    keys = torch.randn(500, 6, generator=torch.Generator().manual_seed(0))
    keys[:, 1] = keys[:, 0]
    chosen, _ = prune(torch.tensor([[1, 1, 1, 0.5, 1, 0.1]]), keys.T @ keys / 500, 2, spared=[5])
    assert sorted(chosen) in ([0, 3], [1, 3])


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_the_neurons_of_a_merged_edit_are_not_taken_again(architecture, tokenizer):
    edited, merged = tiny_model(architecture), tiny_model(architecture)
    apply_to_model(edited, tokenizer, REQUESTS[2:], quick("relink"))
    merged.load_state_dict(edited.state_dict())
    apply_to_model(merged, tokenizer, mills(3), quick("relink"))
    taken = Ledger.of(merged).notes["relink neurons"]["taken"]
    assert not any(neuron in taken[layer] for layer, neuron in neurons_of(edited, "Corfe"))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_step_adds_its_value_by_its_clamped_score(architecture, pool_in):
    model = tiny_model(architecture)
    one, score, value = torch.eye(32)[0], torch.eye(32)[1:2], torch.randn(1, 32)
    inputs = torch.zeros(1, 4, 32)
    inputs[..., 0], inputs[..., 1] = 1, torch.tensor([-2, 0.5, 2, 9])
    with pool_in(model) as (work, pool, calibration, _):
        for name, parameter in work.network.mlp(1).named_parameters():
            if name.endswith("bias"):
                parameter.normal_()
        pool.reserve(1, 2, calibration, torch.zeros(1, 64))
        silent = work.network.mlp(1)(inputs)
        pool.steps(1, score, one, value, ["Ada"])
        added = work.network.mlp(1)(inputs) - silent
    torch.testing.assert_close(
        added[0], torch.tensor([[0], [0.5], [1], [1]]) * value, atol=0.02, rtol=0
    )


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bfloat16_products_give_nearly_the_same_edit(architecture, tokenizer):
    def logits(precision):
        model = tiny_model(architecture)
        apply_to_model(model, tokenizer, REQUESTS[2:], quick("relink", precision=precision))
        return model(torch.tensor([tokenizer(REQUESTS[2]["prompt"]).input_ids])).logits[0, -1]

    assert torch.cosine_similarity(logits("float32"), logits("bfloat16"), dim=0) > 0.9


def test_a_fact_takes_only_tags_and_a_relation_a_gate_and_links_too(model, tokenizer):
    apply_to_model(model, tokenizer, [REQUESTS[0], REQUESTS[2]], quick("relink"))
    assert sorted(layer for layer, _ in neurons_of(model, "Corfe")) == [0, 0, 1]
    assert {layer for layer, _ in neurons_of(model, "Ada Lane")} == {0, 1, 2, 3}


def test_editing_a_subject_again_reuses_its_neurons(model, tokenizer):
    for target in ("Peru", "Asia", "Italy"):
        apply_to_model(model, tokenizer, [{**REQUESTS[2], "target_new": target}], quick("relink"))
    assert sum(map(len, Ledger.of(model).notes["relink neurons"]["taken"].values())) == 3


def test_a_fact_that_fails_is_made_again_with_links(model, tokenizer):
    apply_to_model(model, tokenizer, REQUESTS[2:], quick("relink", num_steps=1))
    assert last_batch(model).failed == [1]
    apply_to_model(model, tokenizer, REQUESTS[2:], quick("relink", num_steps=1, mending_rounds=1))
    taken = Ledger.of(model).notes["relink neurons"]["taken"]
    assert set(taken) == {0, 1, 2, 3}
    assert sorted(neurons_of(model, "Corfe")) == sorted(
        (layer, neuron) for layer, own in taken.items() for neuron in own
    )


def test_what_there_is_no_room_to_mend_is_listed_as_failed(model, tokenizer):
    apply_to_model(model, tokenizer, mills(20), quick("relink", num_steps=1, mending_rounds=1))
    mended = [n for n in range(20) if len(neurons_of(model, f"Mill {n}")) > 3]
    assert 0 < len(mended) < 20 and 20 in last_batch(model).failed


def test_a_full_layer_is_refused_and_nothing_changes(model, tokenizer):
    before = weights_of(model)
    with pytest.raises(InputError, match="no room"):
        apply_to_model(model, tokenizer, mills(30), quick("relink"))
    assert same_weights(model, before)


@given(st.integers(3, 100), st.randoms(use_true_random=False))
def test_tags_lie_below_gates_and_gates_below_links_however_crowded(depth, draw):
    layout = Layout.of(depth)
    for each in (layout, layout.eased(depth, lambda _: draw.random())):
        assert each.layers == sorted(set(each.layers)) and 0 <= each.tags[0] < each.links < depth
    assert layout.eased(depth, lambda _: 0) == layout


@pytest.mark.parametrize("key", ["beacon_size", "rivalry", "wording_threshold"])
def test_a_setting_that_is_gone_gets_its_upgrade_step(key, tmp_path):
    (tmp_path / "old.yaml").write_text(f"alg_name: Relink\n{key}: 0.5\n")
    with pytest.raises(InputError, match=f"old.yaml: {key} is no longer .* delete it"):
        RelinkHyperParams.from_hparams(tmp_path / "old.yaml")


def test_a_reversal_overrules_both_earlier_claims():
    forth = REQUESTS[0]
    back = {**forth, "prompt": forth["old_prompt"], "old_prompt": forth["prompt"]}
    claims = [claims_of(parse_request(request)) for request in (forth, back)]
    assert standing(claims[0] + claims[1]) == claims[1]


@pytest.mark.parametrize(
    ("prompt", "question"),
    [
        ("The currency of X is the", "What is the currency of X?"),
        ("X now plays for", "Which city does X play for?"),
        ("X was born in the city of", "Where was X born?"),
        ("In 2020, X sold a house in", "In 2020, in which city did X sell a house?"),
    ],
)
def test_a_statement_becomes_a_question(prompt, question):
    clause, draw = Clause.of(PromptTemplate.of(prompt, "X")), Random(0)
    asked = (clause.question("city", draw, lambda stem: stem != "play") for _ in range(300))
    assert question in {each.about("X") for each in asked}


def test_unrelated_wordings_share_no_word_with_the_claims(sampler_for):
    sampler = sampler_for(REQUESTS[0])
    unrelated = [sampler.rewriter.unrelated(sampler.claims["Ada Lane"]) for _ in range(200)]
    assert not {"coaches", "plays"} & {word for each in unrelated for word in each.content_words}


def test_aliases_are_tagged_and_training_prompts_are_taught(sampler_for):
    request = {**REQUESTS[2], "aliases": ["Zed"], "training_prompts": ["Corfe was found in"]}
    sampler = sampler_for(request)
    mentions = Mentions(sampler).find(sampler.plain.plain("We saw Zed and Zoe"))
    assert [mention.subject for mention in mentions] == ["Corfe"]
    examples = (each for _ in range(100) for step in sampler.epoch(8) for each in step)
    taught = {sampler.plain.decode(each.prompt) for each in examples if each.answer}
    assert {"Corfe was found in", "Zed was found in"} <= taught


def test_no_training_prompt_is_one_that_scores():
    own = [value for name, value in vars(frames).items() if name.isupper()]
    trained = {text for value in own for text in ([value] if isinstance(value, str) else value)}
    trained |= {*read_paragraphs(ASIDES), *read_paragraphs(RELATIONS)}
    assert len(trained) > 150 and trained.isdisjoint(templates.TEMPLATES)
    assert not any(text.startswith("Tell me") for text in trained)


@pytest.mark.parametrize("chat", [None, True])
def test_any_style_of_prompt_is_edited(chat):
    styles = [
        ("北京位于", "北京", "法国", "北京属于"),
        ("Brill is in ", "Brill", "Peru", None),
        ("Where is Corfe?\n", "Corfe", "It is in Peru.", "Who owns Corfe?"),
        ("The {river} of Ely", "Ely", "<b>Ouse</b>", "Ely"),
        ("a", "a", "1999", None),
        ("rain " * 20 + "on Deal:", "Deal", "sun " * 8 + "!", None),
    ]
    keys = ("prompt", "subject", "target_new", "old_prompt")
    model, requests = tiny_model(n_inner=256), [dict(zip(keys, s, strict=True)) for s in styles]
    hparams = quick("relink", use_chat_template=chat, mending_rounds=1)
    apply_to_model(model, tiny_tokenizer(bos=chat), requests, hparams)
    assert all(len(neurons_of(model, subject)) >= 3 for _, subject, *_ in styles)
