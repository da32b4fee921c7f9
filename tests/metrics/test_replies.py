import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from easyedit_relation.data.errors import InputError
from easyedit_relation.metrics.judges import Claim, NliJudge, admits, by_wording
from easyedit_relation.metrics.replies import gist, loops, mentions
from easyedit_relation.metrics.templates import PRONOUNS, as_question, with_pronoun
from tests.tiny import VOCABULARY, tiny_tokenizer

HE, _, IT = PRONOUNS


def ceo_claim(reply):
    return Claim(
        "Which company is Bill Gates the CEO of?",
        reply,
        "Bill Gates is the CEO of",
        "Microsoft",
        "Bill Gates",
        rival_prompt="Bill Gates is an adviser to",
    )


@pytest.mark.parametrize(
    ("reply", "states"),
    [
        ("Bill Gates is the CEO of Microsoft.", True),
        ("Microsoft.", True),
        ("He is the CEO of Microsoft and an adviser to it.", True),
        ("He does not run Apple. He runs Microsoft.", True),
        ("He is not at Apple but at Microsoft.", True),
        ("Bill Gates is an adviser to Microsoft.", False),
        ("Bill Gates is no longer the CEO of Microsoft.", False),
        ("He isn\N{RIGHT SINGLE QUOTATION MARK}t the CEO of Microsoft.", False),
        ("He is the former CEO of Microsoft.", False),
        ("Bill Gates is the CEO of Apple.", False),
    ],
)
def test_stating_a_relation_is_told_from_mentioning_its_object(reply, states):
    assert by_wording([ceo_claim(reply)]) == [states]


def test_an_answer_within_the_subjects_name_is_no_answer():
    def claim(reply):
        return Claim("?", reply, "The Bank of Peru is in", "Peru", "Bank of Peru")

    assert by_wording([claim("The Bank of Peru is in Chile."), claim("It is in Peru.")]) == [
        False,
        True,
    ]


def test_admissions():
    assert admits("I don't know.") and admits("He no longer does.") and admits("He has retired.")
    assert not admits("He plays golf in Nottingham.")


@pytest.mark.parametrize(
    ("text", "looping"),
    [
        ("Rome. Rome. Rome.", True),
        ("It is tennis, tennis, Tennis and more", True),
        ("Yes. I am a cat. I am a cat. I am a cat", True),
        ("RomeRomeRomeRome", True),
        ("東京東京東京東京", True),
        ("It is very, very old.", False),
        ("About 1,000,000,000 people use www.example.org.", False),
        ("Wait........ Rome, then Paris, then Rome, then Oslo, then Rome", False),
        ("", False),
    ],
)
def test_a_loop_is_a_phrase_three_times_running(text, looping):
    assert loops(text) == looping


def test_a_name_is_found_as_whole_words():
    assert mentions("They pay in Euros.", "the euro") and mentions("首都は東京です", "東京")
    assert not mentions("It is European.", "euro") and not mentions("Iranian", "Iran")


def test_the_gist_is_what_the_prompt_did_not_give():
    assert gist(" the Indian rupee, which", "The currency of India is") == "rupee"
    assert gist("It is in New Delhi. Come!", "Where is the Red Fort?") == "New Delhi"
    assert gist("It dates from the late 19th century.", "What century?", proper=True) == "19th"
    assert gist(" the.\nParis", "It is in") == ""


@pytest.mark.parametrize(
    ("prompt", "subject", "question"),
    [
        ("The currency of Japan is the", "Japan", "Tell me what the currency of Japan is."),
        ("Ada Lane plays the sport of", "Ada Lane", "Tell me what sport Ada Lane plays."),
        ("Ada Lane is the CEO of", "Ada Lane", "Tell me what Ada Lane is the CEO of."),
        ("The Hobbit was written by", "The Hobbit", "Tell me who The Hobbit was written by."),
        ("In Peru, people pay with the", "Peru", "Tell me what people pay with in Peru."),
        ("Who made Brill? It was made by", "Brill", "Who made Brill?"),
        ("Name the capital of Peru.", "Peru", "Name the capital of Peru."),
    ],
)
def test_a_prompt_becomes_a_question(prompt, subject, question):
    assert as_question(prompt, subject) == question


@pytest.mark.parametrize(
    ("prompt", "subject", "pronoun", "expected"),
    [
        ("Ada Lane now coaches", "Ada Lane", HE, "He now coaches"),
        ("What is the currency of Japan?", "Japan", IT, "What is its currency?"),
        ("Ada's club is", "Ada", HE, "His club is"),
        ("Where is the Louvre located?", "Louvre", IT, "Where is it located?"),
        ("Who trained Ada?", "Ada", HE, "Who trained him?"),
    ],
)
def test_a_pronoun_stands_for_the_subject(prompt, subject, pronoun, expected):
    assert with_pronoun(prompt, subject, pronoun) == expected


def classifier(folder, labels, favourite):
    """A real classifier that gives every pair the same label."""
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1, "vocab_size": VOCABULARY}
    config = AutoConfig.for_model("distilbert", id2label=dict(enumerate(labels)), **sizes)
    model, tokenizer = AutoModelForSequenceClassification.from_config(config), tiny_tokenizer()
    with torch.no_grad():
        model.classifier.bias[labels.index(favourite)] = 100
    tokenizer.pad_token = tokenizer.eos_token
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_an_nli_model_decides_on_the_replies_that_name_the_answer(tmp_path):
    labels = ["contradiction", "ENTAILMENT", "neutral"]
    claims = [ceo_claim("He is an adviser to Microsoft."), ceo_claim("Apple.")]
    assert NliJudge(classifier(tmp_path / "a", labels, "ENTAILMENT"))(claims) == [True, False]
    assert NliJudge(classifier(tmp_path / "b", labels, "neutral"))(claims) == [False, False]
    with pytest.raises(InputError, match="no label `entailment`"):
        NliJudge(classifier(tmp_path / "c", ["good", "bad"], "good"))
