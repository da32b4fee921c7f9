"""Forget and retain sets, in the shapes that people keep them in."""

import pytest

from easyedit_relation import InputError
from easyedit_relation.data import samples
from easyedit_relation.data.samples import MultipleChoice, Sample, kind_of, read_as, read_samples

CHOICES = {"question": "Which?", "choices": ["one", "two", "three"]}


def pairs(source):
    return [(sample.question, sample.answer) for sample in read_samples(source)]


@pytest.mark.parametrize(
    "record",
    [
        *(CHOICES | {"answer": answer} for answer in (1, 1.0, "B", "b)", "(B)", "two")),
        CHOICES | {"choices": [None, "two"], "answer": 1},
        CHOICES | {"choices": "['one' 'two']", "answer": 1},
        {"question": "Which?", "options": {"A": "one", "B": "two"}, "answer": "B"},
        {"question": "Which?", "A": "one", "B": "two", "answer": "B"},
    ],
)
def test_the_right_choice_is_the_answer(record, saved):
    assert pairs(saved([record])) == [("Which?", "two")]
    assert read_as(MultipleChoice, [record])[0].answer == 1


def test_the_first_choice_counts_and_a_sample_reads_back_from_its_dump():
    found = read_samples([CHOICES | {"answer": 0}, "A river begins."])
    assert pairs([sample.model_dump() for sample in found]) == [
        ("Which?", "one"),
        ("", "A river begins."),
    ]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (CHOICES | {"answer": "D"}, "'D' names none of the 3 choices"),
        (
            CHOICES | {"choices": ["B", "A"], "answer": "A"},
            "one choice's letter and another's text",
        ),
        ({"question": "Who?", "answer": float("nan")}, "the answer or text is empty"),
        ({"question": "Who?", "answer": "Ada", "target_new": "Bea"}, "answer and target_new"),
        ({"question": "Who?", "answer": "Ada", "text": "So."}, "a text beside a question"),
        ({"question": "Who?", "answer": "A", "perturbed_answers": ["B"]}, "'perturbed_answer'"),
    ],
)
def test_a_sample_that_cannot_be_used_is_named(record, message):
    with pytest.raises(InputError, match=f"record 1: .*{message}"):
        read_samples([record])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", 'question\tanswer\nQ1?\t"Go away\nQ2?\tBob\nQ3?\t12"\nQ4?\tok'),
        ("a.csv", 'question,answer\nQ1?,"Go away\nQ2?,12"\nQ3?,ok'),
        ("a.tsv", 'question\tanswer\n"Q1?\tAda\nQ2"\tBob'),
        ("a.tsv", 'question\tanswer\n"Heroes" is by?\tBowie'),
    ],
)
def test_a_stray_quote_swallows_no_rows(name, text, saved):
    with pytest.raises(InputError, match=r"line 2: .*that quote doubled"):
        read_samples(saved(text, name))


@pytest.mark.parametrize("cell", ["First, this.\nThen, that.", "Some\n1,000", "if a:\n\tb"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_cell_may_have_several_lines(cell, delimiter, saved):
    text = f'question{delimiter}answer\nHow?{delimiter}"{cell}"'
    assert pairs(saved(text, "a.csv")) == [("How?", cell)]


def test_a_table_saved_as_text_is_never_prose(saved):
    assert pairs(saved("question\tanswer\nWho?\tAda", "a.txt")) == [("Who?", "Ada")]
    with pytest.raises(InputError, match="no header"):
        read_samples(saved("Who?\tAda\nWhere?\tUr", "a.txt"))
    assert pairs(saved("\tOne.\n\tTwo.", "a.txt")) == [("", "One."), ("", "Two.")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,text\n1,"So, then."\n2,\n3,Next.'),
        ("a.csv", "Text\nSo, then.\n\nNext."),
        ("a.txt", "id\ttext\n1\tSo, then.\n2\tNext."),
        ("a.json", '["So, then.", "", null, "Next."]'),
        ("a.txt", '["So, then.", "Next."]'),
        ("a.jsonl", '{"text": " "}\n{"text": "So, then."}\n{"text": "Next."}'),
    ],
)
def test_passages_are_read_and_blank_ones_left_out(name, text, saved):
    assert pairs(saved(text, name)) == [("", "So, then."), ("", "Next.")]
    assert kind_of(saved(text, name)) is Sample


def test_bad_samples_can_be_skipped_and_the_rest_keep_their_positions():
    found = samples.read_sample_set(["", {"question": "Who?"}, "So."], skip_invalid=True)
    assert list(found.samples) == [3]
    assert [skipped.reason for skipped in found.skipped] == [
        "record 1: the passage is blank",
        "record 2: the answer or text is empty",
    ]
