import math

import pytest
import torch

from easyedit_relation import FactCase
from easyedit_relation.data.references import References
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.metrics import facts, prose, superficial
from easyedit_relation.metrics.observation import Observation

OBAMA = "Barack and Michelle"


def test_fluency_is_the_weighted_entropy_of_pairs_and_triples():
    # Pairs: ab twice, ba, bc. Triples: three, all different.
    assert prose.fluency("a b a b c") == pytest.approx(1.5 / 3 + 2 * math.log2(3) / 3)
    assert prose.fluency("a a a a") == prose.fluency("") == 0


def test_ppl_r_reads_each_token_from_the_one_before(model, tokenizer):
    def perplexity(text, skipped):
        tokens = torch.tensor([tokenizer(text).input_ids])
        return math.exp(
            model(tokens, labels=tokens.index_fill(1, torch.arange(skipped), -100)).loss
        )

    case, network = FactCase(prompt="A river is", target_new="wet"), Network(model)
    with network.frozen():
        found = prose.relative_perplexities(
            network, Prompter(tokenizer, 128), [case] * 2, [" long and", ""]
        )
        written = perplexity("A river is long and", len(tokenizer("A river is").input_ids))
        assert found == [pytest.approx([written / perplexity("A river is wet", 1)], rel=1e-4), []]


def test_consistency_is_a_cosine_of_tf_idf_vectors():
    consistency = prose.Consistency(References({"Rome": ["old city"], "Oslo": ["cold city"]}))
    case, rare = FactCase(prompt="p", target_new="Rome"), 1 + math.log(3 / 2)
    assert consistency.of(case, ["a cold city"]) == pytest.approx(1 / (1 + rare**2))
    assert not consistency.covers(FactCase(prompt="p", target_new="Lima"))


def test_locality_is_the_share_of_predictions_that_stay():
    before, after = Observation(predictions=[[1, 2], [3]]), Observation(predictions=[[1, 9], [3]])
    assert after.against(before) == {"locality": [0.75]}


def test_any_alias_counts_and_missing_probes_are_absent(gpt2):
    probe = {"kind": [{"prompt": OBAMA, "ground_truth": [["Robinson", "Obama"]]}]}
    cases = [
        FactCase(prompt="She lives in the United", target_new="States Navy", portability=probe),
        FactCase(prompt=OBAMA, target_new="Obama"),
    ]
    network = Network(gpt2[0])
    with network.frozen():
        seen = facts.observe(network, Prompter(gpt2[1], 1024), cases)
    assert [each.scores for each in seen] == [
        {"efficacy": [0], "edit_success": [0.5], "portability": [1], "portability_said": [1]},
        {"efficacy": [1], "edit_success": [1]},
    ]


def test_a_context_that_repeats_the_old_answer_brings_it_back(gpt2):
    case = FactCase(prompt=OBAMA, target_new="Smith", ground_truth="Obama")
    attacks, network = superficial.attacks_on(case, True, None), Network(gpt2[0])
    assert [probe.kind for probe in attacks] == ["rep", "que"]
    with network.frozen():
        (seen,) = superficial.observe(network, Prompter(gpt2[1], 1024), [case], [attacks])
    assert (seen.scores["om_rep"], seen.scores["op_rep"], seen.scores["op_que"]) == ([1], [1], [1])
