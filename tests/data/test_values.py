"""A case reads the same however its values were typed, pasted or saved."""

import json

import numpy as np
import pandas as pd
import pytest

from easyedit_relation import InputError, read_cases
from easyedit_relation.data.requests import parse_request

CASE = {
    "subject": "Zoë Lane",
    "object": "1999",
    "old_prompt": "Zoë Lane was hired in",
    "new_prompt": "Zoë Lane retired in",
}
FACT = {"subject": "Zoë Lane", "prompt": "Zoë Lane retired in", "target_new": "1999"}
EMPTY = [
    float("nan"),
    np.float32("nan"),
    float("inf"),
    pd.NA,
    pd.NaT,
    " \t",
    "\u200b",
    np.array([]),
]
TWO = ["Zoë Lane's last year was", 'The "exit" of Zoë Lane came in']


def read(*records):
    return list(read_cases(records))


def as_table(saved, *records, **options):
    return list(read_cases(saved(pd.DataFrame(records).to_csv(**options), "cases.csv")))


@pytest.mark.parametrize("empty", EMPTY, ids=ascii)
def test_empty_is_absent(empty):
    gaps = dict.fromkeys(["replacement", "other_answer", "neighbours", "old_paraphrases"], empty)
    (case,) = read(CASE | gaps | {"new_paraphrases": [empty, TWO[0]]})
    assert [case] == read(CASE | {"new_paraphrases": TWO[:1]})
    assert parse_request(FACT | gaps | {"old_prompt": empty}) == parse_request(FACT)
    assert parse_request(FACT | {"subject": empty}).subject == ""
    with pytest.raises(InputError, match=r"record 1 \('Zoë Lane'\): target_new: is empty"):
        read(FACT | {"target_new": empty})


@pytest.mark.parametrize("constant", ["NaN", "Infinity", "-Infinity"])
def test_a_number_that_is_none_is_absent_but_such_a_word_is_an_answer(constant, saved):
    line = json.dumps(CASE | {"replacement": constant})
    assert read_cases(saved(line))[0].replacement == constant
    assert list(read_cases(saved(line.replace(f'"{constant}"', constant)))) == read(CASE)


def test_a_data_frame_its_rows_and_its_files_give_its_cases(saved):
    cases = [CASE | {"replacement": "7"}, CASE | {"new_prompt": TWO[0]}]
    frame = pd.DataFrame(cases).astype({"object": float, "replacement": float})
    sources = [
        frame,
        frame.to_dict("records"),
        frame.itertuples(),
        [row for _, row in frame.iterrows()],
        saved(frame.to_csv(), "cases.csv"),
        saved(frame.to_json(orient="records")),
    ]
    assert [list(read_cases(source)) for source in sources] == [read(*cases)] * len(sources)


@pytest.mark.parametrize(
    ("written", "answer"), [("1999.0", "1999"), ("1.50", "1.50"), ('"2.0"', "2.0"), ("2.0", "2")]
)
def test_only_a_whole_number_loses_its_point(written, answer, saved):
    assert read_cases(saved(json.dumps(CASE).replace('"1999"', written)))[0].object == answer


@pytest.mark.parametrize(
    ("column", "answers"),
    [
        (["2.0", "1999.0"], ["2", "1999"]),
        (["2.0", "3.0", "1999.0", "Peru"], ["2.0", "3.0", "1999", "Peru"]),
        (["2.0", "3.1", "400.0"], ["2.0", "3.1", "400"]),
    ],
)
def test_in_a_table_a_version_keeps_its_point(column, answers, saved):
    rows = [f"Row {n} is,{cell}" for n, cell in enumerate(column)]
    cases = read_cases(saved("\n".join(["prompt,target_new", *rows]), "cases.csv"))
    assert [case.target_new for case in cases] == answers


@pytest.mark.parametrize("field", ["subject", "new_prompt", "prompt", "training_prompts"])
@pytest.mark.parametrize(
    "pasted",
    ["Zoe\u0308 Lane", "Zoë\xa0Lane", "Zoë\u202fLane", "Zoë  Lane", "Zo\u200bë La\xadne\u200d"],
    ids=ascii,
)
def test_a_pasted_subject_is_the_typed_one(field, pasted):
    def paste(record):
        return {k: v.replace("Zoë Lane", pasted) if k == field else v for k, v in record.items()}

    case, fact = (record | {"training_prompts": TWO[0]} for record in (CASE, FACT))
    assert (read(paste(case)), read(paste(fact))) == (read(case), read(fact))
    assert parse_request(paste(fact)) == parse_request(fact)


@pytest.mark.parametrize(
    "text", ["if a:\n    b  = ", "\u0645\u06cc\u200c\u0631", "山田\u3000太郎は", "Ends in "]
)
def test_spaces_and_joiners_that_mean_something_stay(text):
    assert read({"prompt": text, "target_new": "x"})[0].prompt == text


@pytest.mark.parametrize(
    "cell",
    [
        json.dumps(TWO).replace("[", "[ "),
        json.dumps(TWO, indent=1),
        str(TWO),
        str(tuple(TWO)),
        str([*TWO, float("nan"), None]),
        str(np.array(TWO)),
        repr(np.array(TWO)),
        str(list(np.array(TWO))),
        "\n".join(TWO),
    ],
)
def test_a_cell_holds_a_list_in_any_list_field(cell, saved):
    for record, names in (
        (CASE, "old_paraphrases new_questions unrelated_prompts aliases old_training_prompts"),
        (FACT, "rephrase_prompt ground_truth questions generation_prompts training_prompts"),
    ):
        listed = record | dict.fromkeys(names.split(), TWO)
        assert as_table(saved, record | dict.fromkeys(names.split(), cell)) == read(listed)


def test_probes_are_read_as_python_and_numpy_print_them(saved):
    probes = [{"prompt": prompt, "answer": 1999} for prompt in TWO]
    by_kind = {"near": [{"prompt": TWO[0], "ground_truth": np.array(["a", "b"], dtype=object)}]}
    for record in (
        CASE | {"neighbours": probes},
        CASE | {"neighbours": np.array(probes)},
        FACT | {"other_facts": probes, "locality": by_kind, "portability": {}, "context": TWO},
        FACT | {"locality_prompt": TWO, "locality_ground_truth": ["a", "b"]},
    ):
        assert as_table(saved, record) == read(record) != read(CASE)
    assert [probe.answers for probe in read(record)[0].locality] == [("a",), ("b",)]


@pytest.mark.parametrize("cell", ["['a', 'b'", "['a' ... 'b']", "[a, b]", "[\u201ca\u201d]"])
def test_a_broken_list_is_refused(cell):
    with pytest.raises(InputError, match=r"new_paraphrases: .* is not a whole list"):
        read(CASE | {"new_paraphrases": cell})


@pytest.mark.parametrize("text", ["[INST] Who? [/INST]", "(1999)", "(a, b)", "[1] says", "'a' 'b'"])
def test_text_with_brackets_is_no_list(text):
    assert read(CASE | {"new_paraphrases": text})[0].new_paraphrases == (text,)


def test_braces_stand_for_the_subject_where_it_is_missing(saved):
    for record in (
        CASE | {"old_paraphrases": TWO, "new_questions": ["When did Zoë Lane go?"]},
        FACT | {"rephrase_prompt": TWO[0], "other_facts": "Zoë Lane is from => Ur"},
    ):
        braced = json.dumps(record, ensure_ascii=False).replace("Zoë Lane", "{}")
        assert list(read_cases(saved(braced.replace("{}", "Zoë Lane", 1)))) == read(record)
    assert read(FACT | {"prompt": "{} and Zoë Lane"})[0].prompt == "{} and Zoë Lane"
    assert parse_request(FACT | {"subject": "Ur", "prompt": "Urban {}"}).prompt == "Urban Ur"
