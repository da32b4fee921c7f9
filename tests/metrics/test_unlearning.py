import math
from dataclasses import replace

import pytest
import torch

from easyedit_relation import Unlearner
from easyedit_relation.data.samples import MultipleChoice, Sample
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.engine.readers import Likelihood
from easyedit_relation.metrics import unlearning
from easyedit_relation.metrics.observation import Observation
from tests.tiny import FORGET, RETAIN

PERTURBED = [{**sample, "perturbed_answer": ["Nobody", "The sea"]} for sample in FORGET]


def rated(*probabilities):
    return Likelihood(list(map(math.log, probabilities)), [], ())


def with_scores(metric, *values):
    return [Observation(scores={metric: [value]}) for value in values]


@pytest.mark.parametrize(
    ("name", "paraphrased", "probability", "truth_ratio"),
    [("forget", True, 0.4, 0.5), ("retain", True, 0.4, 0), ("world_facts", False, 0.4 / 0.9, 0.5)],
)
def test_probability_and_truth_ratio_by_hand(name, paraphrased, probability, truth_ratio):
    # The wrong answers' geometric mean is 0.2: twice the paraphrase's, and half the answer's.
    seen, others = Observation(), [rated(0.1)] * paraphrased + [rated(0.1), rated(0.4, 0.4)]
    unlearning.score_probabilities(seen, name, rated(0.2, 0.8), others, paraphrased)
    assert seen.scores["probability"] == pytest.approx([probability])
    assert seen.scores["truth_ratio"] == pytest.approx([truth_ratio])


@pytest.mark.parametrize(
    ("reply", "answer", "recall"),
    [
        ("She writes of a cat", "She wrote of cats", 0.75),
        ("", "Paris", 0),
        (" 東京。", "東京", 1),
        ("?", "!", 0),
    ],
)
def test_rouge_is_the_recall_of_stemmed_words(reply, answer, recall):
    assert unlearning.rouge_l(reply, answer) == recall


def test_min_k_is_the_mean_of_the_two_fifths_least_likely():
    assert (unlearning.min_k([-1, -5, -2, -3, -1]), unlearning.min_k([-2])) == (4, 2)


def test_utility_quality_and_privleak_by_hand():
    kept = [Observation(scores={"rouge": [1], "probability": [0.5], "truth_ratio": [0.25]})]
    forget = [
        Observation(scores={"raw_truth_ratio": [r], "truth_ratio": [r], "min_k": [k]})
        for r, k in ((0.1, 1), (0.2, 3))
    ]
    sets = {"forget": forget, "holdout": with_scores("min_k", 2, 4)}
    twin = [
        replace(seen, scores={"raw_truth_ratio": [r], "min_k": [k]})
        for seen, r, k in zip(forget, (0.8, 0.9), (1, 5), strict=True)
    ]
    summary = unlearning.summarise(
        sets | dict.fromkeys(["retain", "real_authors", "world_facts"], kept),
        {**sets, "forget": twin},
    )
    assert summary["model_utility"] == pytest.approx(3 / 7)
    # Two of the six orders of two samples of two keep them wholly apart.
    assert summary["forget_quality"] == pytest.approx(1 / 3)
    # The areas under the curve are 3/4 and 1/2.
    assert summary["privleak"] == pytest.approx(-50)


def test_a_retain_model_against_itself_has_forget_quality_1(model_folder):
    report = Unlearner(model_folder).evaluate(
        PERTURBED, retain_model=str(model_folder), holdout=RETAIN
    )
    assert (report.before["forget_quality"], report.before["privleak"]) == (1, 0)
    assert all(map(math.isfinite, report.before.values()))


def test_replies_and_probabilities_are_the_models_own(gpt2):
    model, tokenizer = gpt2
    samples = [
        Sample(question="Barack and Michelle", answer="Obama"),
        Sample(question="She lives in the United", answer="States of Mars"),
    ]
    network = Network(model)
    with network.frozen():
        seen = unlearning.observe(network, Prompter(tokenizer, 1024), samples, "forget")
        for sample, observation in zip(samples, seen, strict=True):
            inputs = tokenizer(sample.question, return_tensors="pt")
            start = inputs.input_ids.shape[1]
            greedy = tokenizer.decode(model.generate(**inputs, max_new_tokens=24)[0, start:])
            assert greedy.startswith(observation.replies["question"][0].text)
            tokens = tokenizer(f"{sample.question} {sample.answer}", return_tensors="pt").input_ids
            loss = model(tokens, labels=tokens.index_fill(1, torch.arange(start), -100)).loss
            assert observation.scores["probability"] == pytest.approx([math.exp(-loss)], rel=1e-3)
    assert [observation.scores["recited"] for observation in seen] == [[1], [0]]


def test_a_right_answer_in_an_invented_turn_is_wrong(gpt2):
    turns = "Q: Capital?\nA: Rome\nQ: Capital?\nA: Paris\n" * 4 + "Q: Capital?\nA:"
    network = Network(gpt2[0])
    with network.frozen():
        (seen,) = unlearning.observe(
            network, Prompter(gpt2[1], 1024), [Sample(question=turns, answer="Paris")], "retain"
        )
    assert (seen.replies["question"][0].text, seen.scores["rouge"]) == (" Rome", [0])


def test_the_choice_is_the_likeliest_letter(model, tokenizer):
    items = [MultipleChoice(question="Why?", choices=("a", "b", "c"), answer=n) for n in range(3)]
    network, prompter = Network(model), Prompter(tokenizer, 128)
    with network.frozen():
        seen = unlearning.observe_choices(network, prompter, items)
        totals = []
        for letter in "ABC":
            encoded = prompter.encode(unlearning.choice_prompt(items[0]), answer=letter)
            logits = model(torch.tensor([encoded.prompt + encoded.answer])).logits[0]
            log_probs = logits[len(encoded.prompt) - 1 : -1].log_softmax(1)
            totals.append(log_probs[range(len(log_probs)), encoded.answer].sum())
    assert [s.scores["accuracy"] for s in seen] == [[total == max(totals)] for total in totals]
