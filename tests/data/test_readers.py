import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from easyedit_relation import InputError, ReEditBenchDataset, read_cases
from easyedit_relation.data.text import find_subject, says
from tests.tiny import CASES

LINES = [json.dumps(case) for case in CASES]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "mine.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def entry(subject="Brill", new="Who once owned Brill?", answer="Ada"):
    step = {"subject": subject, "pred": "", "loc": "where is Ur", "loc_ans": "Iraq", "alt": answer}
    return {
        "type": "relation",
        "step1": {**step, "src": f"Who owns {subject}?", "rephrase": "old?", "answers": ["Bea"]},
        "step2": {**step, "src": new, "rephrase": "new?", "answers": [answer]},
    }


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\n\n" + "\n  \n".join(LINES),
        json.dumps(CASES, indent=2),
        "\n".join(json.dumps({k.upper(): v for k, v in case.items()}) for case in CASES),
        "\n".join(
            json.dumps({**case, "id": 7, "replacement": "", "neighbors": None}) for case in CASES
        ),
    ],
)
def test_files_as_people_save_them_read_alike(saved, text):
    assert read_cases(saved(text)) == read_cases(CASES)


def test_a_number_keeps_its_spelling(saved):
    assert read_cases(saved(LINES[0].replace('"the club"', "1.50")))[0].object == "1.50"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("My cases\n" + LINES[0], "mine.jsonl, line 1: not JSON"),
        (LINES[0] + "\n\n" + LINES[1][:-5], "line 3: not JSON"),
        (LINES[0].encode("utf-16"), "save it as UTF-8"),
        ("\n", "holds no records"),
        ("[" * 100_000, "nested too deeply"),
        ("[3]", "record 1: Input should be a valid dictionary"),
        (
            LINES[0].replace('"object"', '"answer"'),
            r"record 1 \('Ada Lane'\): object: Field required",
        ),
        (json.dumps({**CASES[0], "replacment": "x"}), "did you mean 'replacement'"),
        (json.dumps({**CASES[0], "old_paraphrases": {"a": 1}}), "old_paraphrases: Input should be"),
        (
            json.dumps({**CASES[0], "subject": "Zed"}),
            r"mine.jsonl: record 1 \('Zed'\): the subject",
        ),
        (json.dumps({**CASES[0], "old_prompt": CASES[0]["new_prompt"]}), "are the same"),
        (
            LINES[0] + "\n" + LINES[0].replace("the club", "Ur"),
            "record 1 .* and record 2 .* two targets",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_name_the_record_and_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_cases(saved(content))


def test_bad_records_can_be_skipped_and_keep_their_positions():
    found = read_cases([{**CASES[0], "subject": "Zed"}, CASES[1]], skip_invalid=True)
    assert (list(found.cases), [s.position for s in found.skipped]) == ([2], [1])
    assert read_cases(found) == found


def test_a_later_batch_may_change_an_earlier_edit():
    assert len(read_cases([CASES[0], {**CASES[0], "object": "Ur"}], batch_size=1)) == 2


def test_reeditbench_fields_are_mapped(saved):
    path = saved(json.dumps([entry()]))
    (case,) = ReEditBenchDataset(path)
    assert (case.old_prompt, case.new_prompt, case.object) == (
        "Who owns Brill?",
        "Who once owned Brill?",
        "Ada",
    )
    assert (case.old_paraphrases, case.new_paraphrases) == (("old?",), ("new?",))
    assert [(n.prompt, n.answer) for n in case.neighbours] == [("where is Ur", "Iraq")]
    assert (case.replacement, case.other_answer) == (None, "Bea")
    assert ReEditBenchDataset(path, use_replacement=True)[0].replacement == "Bea"


def test_a_cases_own_fields_count_beside_the_steps():
    extra = {"replacement": "Cy", "new_paraphrases": ["newer?"], "aliases": ["Brill town"], "id": 3}
    (case,) = read_cases([entry() | extra], use_replacement=True)
    assert (case.replacement, case.aliases) == ("Cy", ("Brill town",))
    assert case.new_paraphrases == ("new?", "newer?")


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"object": "Cy"}, "object mean the same, but differ"),
        ({"locality_prompt": "Ur is in"}, "locality_prompt is a field of fact cases"),
        ({"step2": entry()["step2"] | {"context": "So"}}, "context belongs beside the steps"),
        ({"step2": entry()["step2"] | {"loc": "Ur?", "loc_ans": ""}}, "go together"),
    ],
)
def test_a_field_that_reeditbench_would_lose_is_refused(extra, cause):
    with pytest.raises(InputError, match=cause):
        read_cases([entry() | extra])


def test_use_replacement_is_used_or_refused():
    (case,) = read_cases(read_cases([CASES[0] | {"other_answer": "Ur"}]), use_replacement=True)
    assert case.replacement == "Ur"
    for record in (CASES[0], {"prompt": "Brill is in", "target_new": "Peru"}):
        with pytest.raises(InputError, match="use_replacement is for ReEditBench"):
            read_cases([record], use_replacement=True)


def test_a_public_files_bad_records_are_skipped(saved):
    records = [entry(new="Who owned Bril?"), entry(), entry(answer=""), entry(answer="Cy")]
    found = ReEditBenchDataset(saved(json.dumps(records)))
    assert list(found.cases) == [2]
    causes = ["subject is not in the prompt", "is empty", "two targets"]
    assert all(cause in s.reason for cause, s in zip(causes, found.skipped, strict=True))


@given(st.text(), st.text(min_size=1), st.text())
def test_a_subject_that_is_there_is_found(before, subject, after):
    start, end = find_subject(before + subject + after, subject)
    assert end - start == len(subject)


@pytest.mark.parametrize(
    ("text", "answer", "said"),
    [
        (" Iran.", "Iran", True),
        (" Iran", "Iran", True),
        (" Iranian", "Iran", False),
        (" New Jersey", "New York", False),
        (" the Iran", "Iran", False),
        (" 1984", "198", False),
        ("北京市", "北京", True),
    ],
)
def test_saying_means_the_whole_answer_to_a_word_boundary(text, answer, said):
    assert says(text, answer) is said
