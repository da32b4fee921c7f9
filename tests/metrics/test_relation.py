import math

import pytest
import torch

from easyedit_relation import RelationCase
from easyedit_relation.engine.answers import Reply
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.metrics.observation import Observation, summarise
from easyedit_relation.metrics.perplexity import perplexity
from easyedit_relation.metrics.relation import observe, questions_of, score

BARE = RelationCase(subject="S", object="Iran", old_prompt="S old", new_prompt="S new")
PROBED = BARE.model_validate(
    {
        **BARE.model_dump(),
        "new_paraphrases": ["a", "b"],
        "old_paraphrases": ["c"],
        "unrelated_prompts": ["d"],
        "neighbours": [{"prompt": "e", "answer": "New York"}, {"prompt": "f", "answer": "Oslo"}],
    }
)


def hearing(case, said):
    replies = {
        field: [
            Reply(q, said.get(q.prompt, " the"), lead=float(q.prompt == "e")) for q in questions
        ]
        for field, questions in questions_of(case).items()
    }
    return score(Observation(replies), [True, False], [False])


def test_metrics_equal_values_worked_out_by_hand():
    before = [
        hearing(PROBED, {"S old": " Iran", "e": " New York.", "f": " Oslo"}),
        hearing(BARE, {}),
    ]
    said = {"S new": " Iran.", "a": " Iran", "b": " Iranian", "d": " Iran", "e": " New York, a"}
    after = [hearing(PROBED, said), hearing(BARE, {"S new": " Iran", "S old": " Iran"})]
    summary = summarise(after, before)
    assert {name: value for name, value in summary.items() if "known" not in name} == {
        "success": 0.5,
        "retention": 0.5,
        "efficacy": 1,
        "generalization": 0.5,
        "paraphrase_retention": 0,
        "bleed": 1,
        "specificity": 0.5,
        "specificity_sure": 1,
        "success_token_accuracy": 0.5,
        "retention_token_accuracy": 0,
    }
    assert (summary["known_cases"], summary["known_success"], summary["known_retention"]) == (
        1,
        1,
        0,
    )


def test_missing_probes_leave_their_scores_absent():
    seen = [hearing(BARE, {})]
    assert (
        not {"bleed", "specificity", "generalization", "known_success"}
        & summarise(seen, seen).keys()
    )


def test_perplexity_equals_the_models_own_loss(model, tokenizer):
    text, network = "A river begins wherever rain falls.", Network(model)
    tokens = torch.tensor([tokenizer(text).input_ids])
    with network.frozen():
        expected = math.exp(model(tokens, labels=tokens).loss)
        assert perplexity(network, Prompter(tokenizer, 128), [text]) == pytest.approx(
            expected, 1e-4
        )


def test_gpt2_is_scored_by_what_it_generates(gpt2):
    prompts = {"old_prompt": "Barack and Michelle", "new_prompt": "Michelle lives in the United"}
    cases = [
        RelationCase(subject="Michelle", object=o, **prompts) for o in ("Obama", "Ob", "States")
    ]
    network = Network(gpt2[0])
    with network.frozen():
        seen = observe(network, Prompter(gpt2[1], 1024), cases)
    assert [s.said("old_prompt") + s.said("new_prompt") for s in seen] == [
        [True, False],
        [False, False],
        [False, True],
    ]
    assert [s.scores["retention_token_accuracy"] for s in seen] == [[1], [0], [0]]
