"""Every field and cell is used or refused by name, and only a benchmark's faults are forgiven."""

import json

import pytest

from easyedit_relation import InputError, read_cases
from easyedit_relation.data.requests import parse_request
from easyedit_relation.data.settings import read_settings
from tests.tiny import CASES

FACT = {"subject": "Ur", "prompt": "Ur is in", "target_new": "Peru"}
ZSRE = {"subject": "Ur", "src": "Ur is in", "alt": "Peru"}
PROBE = {"prompt": "Kish is in", "ground_truth": "Iraq"}
REWRITE = {**FACT, "target_new": {"str": "Peru"}, "target_true": {"str": "Iraq"}}


@pytest.mark.parametrize(
    "record",
    [
        FACT | {"locality": {}, "portability": {}},
        FACT | {"locality": {"near": PROBE}, "portability": {"hop": [PROBE]}},
        FACT | {"case_id": 1, "locality_prompt": "Kish is in", "locality_ground_truth": "Iraq"},
        ZSRE,
        {"requested_rewrite": REWRITE},
    ],
)
def test_a_bad_record_stops_a_users_own_file_whatever_its_field_names(record, saved):
    bad = json.loads(json.dumps(record).replace('"Ur"', '"Uz"'))
    with pytest.raises(InputError, match=r"record 2 \('Uz'\): the subject is not in the prompt"):
        read_cases(saved([record, bad]))


def test_one_pasted_record_does_not_make_a_file_public(saved):
    pasted = FACT | {"locality": {"Relation_Specificity": [PROBE]}, "portability": {}}
    with pytest.raises(InputError, match="two targets"):
        read_cases(saved([pasted, FACT | {"target_new": "Chile"}]))


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([FACT | {"replacement": "Chad"}], "replacement is a field of relation cases"),
        (
            [FACT] * 150 + [FACT | {"old_prompt": "Ur was in"}],
            "record 151 .* old_prompt is a field",
        ),
        ([CASES[0] | {"paraphrases": ["Ada Lane trains"]}], "paraphrases is a field of fact cases"),
        ([FACT | {"locality_ground_truth": "Iraq"}], "locality_prompt and locality_ground_truth"),
        ([FACT | {"rephrase_prompts": ["Ur lies in"]}], "did you mean 'rephrase_prompt'"),
        ([FACT | {"Target New": "Chad"}], "'target_new' is given twice"),
        ([ZSRE | {"target_new": "Chad"}], "alt and target_new mean the same, but differ"),
        (
            [FACT | {"training_prompts": ["Kish is in"]}],
            "subject is not in the prompt 'Kish is in'",
        ),
        ([{"step1": 3, "step2": 4}], "step1: Input should be a valid dictionary;"),
        ([{"requested_rewrite": [REWRITE]}], "should be a valid dictionary$"),
        ([FACT | {"subject": True}], r"record 1: subject: Input should be a valid string$"),
    ],
)
def test_a_field_that_cannot_be_used_is_named(records, message, saved):
    with pytest.raises(InputError, match=message):
        read_cases(saved(records))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.jsonl",
            '\n{"prompt": "a", "prompt": "b"}',
            "line 2: the field 'prompt' is given twice",
        ),
        ("a.csv", "prompt,,target_new\nUr is in,Ur,Peru", "line 2: the cell 'Ur' in column 2"),
        ("a.csv", "prompt,target_new,\nUr is in,Lima, Peru", "'Peru' in column 3 has no heading"),
    ],
)
def test_a_value_that_would_be_lost_is_named(name, text, message, saved):
    with pytest.raises(InputError, match=message):
        read_cases(saved(text, name))


def test_lists_under_two_names_are_joined():
    (case,) = read_cases(
        [
            ZSRE
            | {"paraphrases": ["Ur lies in"], "rephrase": "Ur sits in", "rephrase_prompt": "Ur: "}
            | {"locality": {"near": PROBE}, "loc": "Lima is in", "loc_ans": "Peru"}
        ]
    )
    assert case.paraphrases == ("Ur lies in", "Ur: ", "Ur sits in")
    assert [probe.prompt for probe in case.locality] == ["Kish is in", "Lima is in"]


def test_fields_for_training_reach_the_request_and_those_for_scoring_do_not():
    training = {"aliases": ["Urim"], "training_prompts": ["Ur lies in"]}
    scoring = {"questions": ["Where is Ur?"], "other_facts": "Ur was built of => brick"}
    cases = read_cases([FACT | training | scoring | {"question": 1, "alias": 2}])
    (request,) = cases.requests()
    assert request == parse_request(cases.host_requests()[0]) == parse_request(FACT | training)
    assert (request.aliases, request.training_prompts) == (("Urim",), ("Ur lies in",))
    assert cases.edit_arguments()["other_facts"][0][0]["answers"] == ["brick"]


def test_a_misspelt_key_of_a_request_is_refused():
    with pytest.raises(InputError, match="did you mean 'old_prompt'"):
        parse_request(FACT | {"old_prompts": "Ur was in"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nmodel_name: 2024-13-45", "line 2: '2024-13-45' is not a valid date"),
        ("a: [0x_]", "'0x_' is not a valid int"),
        ("a: !!bool maybe", "'maybe' is not a valid bool"),
        ("a: !!timestamp soon", "'soon' is not a valid date"),
        ('a: "\\UFFFFFFFF"', "not valid YAML"),
        ("a: &a [*a]", "recursive"),
        ("editor:\n  layers: [1]\n  layers: [2]", "line 3: layers is set twice"),
    ],
)
def test_an_impossible_yaml_value_is_named(text, message, saved):
    with pytest.raises(InputError, match=f"settings.yaml.*{message}"):
        read_settings(saved(text, "settings.yaml"))
