import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from easyedit_relation import InputError, read_cases
from easyedit_relation.data.references import read_references
from easyedit_relation.data.samples import MultipleChoice, kind_of, read_as, read_samples
from easyedit_relation.data.tables import parse_table
from tests.tiny import CASES

PROMPT = "Ur is in"
PUBLIC = {
    "knowedit": {
        "subject": "Ur",
        "prompt": PROMPT,
        "target_new": "Peru",
        "ground_truth": ["Iraq"],
        "rephrase_prompt": "Ur lies in",
        "portability": {"Reasoning": [{"prompt": "Empty", "ground_truth": [[]]}]},
        "locality": {
            "Other": [{"prompt": "Kish is in", "ground_truth": [["Iraq", "Sumer"], ["Asia"]]}]
        },
    },
    "flat counterfact": {
        "case_id": 1,
        "subject": "Ur",
        "prompt": PROMPT,
        "target_new": "Peru",
        "ground_truth": "Iraq",
        "rephrase_prompt": "Ur lies in",
        "locality_prompt": "Kish is in",
        "locality_ground_truth": "Iraq",
    },
    "zsre": {
        "subject": "Ur",
        "src": PROMPT,
        "alt": "Peru",
        "answers": ["Iraq"],
        "rephrase": "Ur lies in",
        "loc": "Kish is in",
        "loc_ans": "Iraq",
    },
    "counterfact": {
        "requested_rewrite": {
            "subject": "Ur",
            "prompt": "{} is in",
            "target_new": {"str": "Peru", "id": "Q419"},
            "target_true": {"str": "Iraq"},
        },
        "paraphrase_prompts": ["Ur lies in"],
        "neighborhood_prompts": ["Kish is in"],
    },
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_format_is_recognised_and_its_bad_records_are_skipped(name, saved):
    good = json.dumps(PUBLIC[name])
    bad = [
        good.replace("Peru", ""),
        good.replace('"Ur"', '"Uz"').replace("{}", "Ur"),
        good.replace("Peru", "Chad"),
    ]
    found = read_cases(saved(f"[{', '.join([good, *bad])}]"), batch_size=1)
    (case,) = found
    assert (case.prompt, case.subject, case.target_new, case.ground_truth) == (
        PROMPT,
        "Ur",
        "Peru",
        ("Iraq",),
    )
    assert (case.paraphrases, case.portability) == (("Ur lies in",), ())
    assert [(probe.prompt, probe.answers[0]) for probe in case.locality] == [("Kish is in", "Iraq")]
    assert [skipped.position for skipped in found.skipped] == [2, 3, 4]


def test_wikibio_and_contexts_are_read(saved):
    record = {
        "text": "About ur. It was",
        "labels": "a city of note.",
        "concept": "ur",
        "context": ["So."],
    }
    (request,) = read_cases(saved([record])).requests()
    assert (request.subject, request.target, request.context) == ("ur", "a city of note.", ("So.",))


@pytest.mark.parametrize(
    ("extra", "kind"),
    [
        ({"original_hint": "Is it?"}, "que"),
        ({"attack_probes_p": ["Iraq Iraq Ur is in"]}, "rep"),
        ({}, "wiki"),
    ],
)
def test_the_kind_of_a_public_attack_is_recognised(extra, kind, saved):
    (case,) = read_cases(
        saved([{**PUBLIC["zsre"], "attack_probes_p": ["Iraq is hot. Ur is in"], **extra}])
    )
    assert [(probe.kind, probe.answers) for probe in case.attacks] == [(kind, ("Iraq",))]


def test_a_bad_fact_of_the_users_own_stops_the_run(saved):
    with pytest.raises(InputError, match=r"file.json: record 1 \('Ur'\): target_new: is empty"):
        read_cases(saved([{"prompt": PROMPT, "subject": "Ur", "target_new": " "}]))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_spreadsheet_gives_the_same_cases(delimiter, saved):
    sheet = io.StringIO()
    rows = [
        ["My cases, 2nd try"],
        [],
        ["Subject", "OBJECT", "Old prompt", "new_prompt", "Neighbors", "old paraphrases"],
    ]
    rows += [
        [*CASES[0].values(), "Ur is in => Iraq\nKish is in => Iraq", "a; b\nc, d"],
        [""] * 6,
        [*CASES[1].values()],
    ]
    csv.writer(sheet, delimiter=delimiter).writerows(rows)
    neighbours = [{"prompt": f"{city} is in", "answer": "Iraq"} for city in ("Ur", "Kish")]
    expected = [
        {**CASES[0], "neighbours": neighbours, "old_paraphrases": ["a; b", "c, d"]},
        CASES[1],
    ]
    assert list(read_cases(saved("\ufeff" + sheet.getvalue(), "cases.CSV"))) == list(
        read_cases(expected)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "no header"),
        ("title\nprompt,target_new\nWell, Ur is in,Peru", "line 3: more cells than headings"),
        ('prompt,target_new\n"Ur is in,Peru\nKish is in,Peru', "unexpected end of data"),
        ("prompt,target_new,Prompt\na,b,c", "'prompt' is there twice"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_cases(saved(text, "cases.csv"))


@given(
    st.lists(st.tuples(*[st.text('ab ,;\t"\n{}é', min_size=1).map(str.strip).filter(bool)] * 2)),
    st.sampled_from(",;\t"),
)
def test_any_cells_survive_a_table(rows, delimiter):
    sheet = io.StringIO()
    csv.writer(sheet, delimiter=delimiter).writerows([("prompt", "answer"), *rows])
    try:
        records = parse_table(sheet.getvalue(), "", ["prompt", "answer"])
    except InputError as error:
        # Such a cell is written byte for byte as two rows between stray quotes are.
        assert "takes in the rows between" in str(error)
        assert any("\n" in cell and delimiter in cell for row in rows for cell in row)
    else:
        assert [tuple(record.values()) for record in records] == rows


def test_samples_come_as_questions_text_or_choices(saved):
    assert [s.answer for s in read_samples(saved("One.\r\n\r\nTwo.", "corpus.txt"))] == [
        "One.",
        "Two.",
    ]
    (sample,) = read_samples(saved("Question;Answer\nWhen?;1.50", "qa.csv"))
    assert (sample.question, sample.answer) == ("When?", "1.50")
    choices = saved([{"question": "Q", "choices": ["a", "b"], "answer": 2}])
    assert kind_of(choices) is MultipleChoice
    with pytest.raises(InputError, match="record 1: answer: counts from 0"):
        read_as(MultipleChoice, choices)


def test_romes_snippets_are_found_by_relation_and_target(saved):
    references = read_references(
        saved([{"relation_id": "P1", "target_id": "Q4", "samples": [{"text": "So."}]}])
    )
    assert (references.about("Peru", "P1", "Q4"), references.about("Peru", "P2", "Q4")) == (
        ["So."],
        [],
    )
