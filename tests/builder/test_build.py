import csv
import json

import pytest

from easyedit_relation import Builder, InputError, read_cases
from easyedit_relation.builder import speakers
from easyedit_relation.builder.relations import Table
from easyedit_relation.cli.main import main
from tests.builder.server import KEY

TOWNS = ["Ur", "Kish", "Brill", "Corfe", "=Eridu", "Lagash", "Uruk", "Nippur"]


@pytest.fixture
def facts(tmp_path):
    rows = [
        f"{town};Country;{land}" for town, land in zip(TOWNS, ["Iraq", "Peru"] * 4, strict=True)
    ]
    rows += ["Iraq Museum;P17;Iraq", "Ur;P17;Chad", "Ada;shoe size;5"]
    (tmp_path / "facts.csv").write_text("\n".join(["Subject;Relation;Object", *rows]))
    return tmp_path / "facts.csv"


def build(*arguments):
    return main(["build", *map(str, arguments)])


def test_every_wording_holds_the_subject_once():
    table = Table()
    wordings = [
        w
        for r in table.relations.values()
        for w in (r.old, r.old_paraphrase, r.new, r.new_paraphrase)
    ]
    assert len(table.relations) >= 40 and {w.count("{}") for w in wordings + table.unrelated} == {1}
    assert table.recognise("The mother tongue of {} is") == "P103"


def test_both_formats_hold_the_same_cases_and_drops_have_reasons(facts, tmp_path):
    assert build(facts, "--out", tmp_path / "set") == 0
    ours, paired = (read_cases(tmp_path / "set" / name) for name in ("cases.jsonl", "paired.json"))
    assert ours.requests() == paired.requests() and len(ours) == 12
    edited = {case.subject for case in ours}
    assert all(case.neighbours for case in ours)
    assert not any(n.prompt.split()[0] in edited for case in ours for n in case.neighbours)
    assert json.loads((tmp_path / "set/report.json").read_text())["summary"]["dropped"] == {
        "its subject is kept as a neighbour": 2,
        "the prompt gives the object away": 1,
        "its subject already has this relation": 1,
        "no prompt, and the relation is not in the table": 1,
    }


def test_public_facts_and_triples_are_collected(tmp_path):
    (tmp_path / "triples").mkdir()
    (tmp_path / "triples/P19.jsonl").write_text(json.dumps({"sub_label": "Ada", "obj_label": "Ur"}))
    zsre = {
        "subject": "Brill",
        "src": "What country is Brill in?",
        "answers": ["Peru"],
        "alt": "Chad",
    }
    (tmp_path / "zsre.json").write_text(json.dumps([zsre, {**zsre, "answers": []}]))
    built = Builder(type="new").build([tmp_path / "triples", tmp_path / "zsre.json"])
    assert {(case["relation"], case["object"]) for case in built.cases} == {
        ("P19", "Ur"),
        ("P17", "Peru"),
    }
    assert [drop.reason for drop in built.dropped] == ["malformed record"]


def test_only_facts_that_the_model_knows_are_kept(tmp_path):
    (tmp_path / "facts.csv").write_text(
        "subject,relation,object,prompt\nMichelle,P26,Obama,Barack and Michelle\nUr,P17,Chad,"
    )
    built = Builder(type="new", known_by="openai-community/gpt2").build([tmp_path / "facts.csv"])
    assert [case["object"] for case in built.cases] == ["Obama"]


def test_a_review_stays_text_and_its_verdicts_are_applied(facts, tmp_path):
    facts.write_text("subject,relation,object\n" + "\n".join(f"=A{n},P17,1-{n}" for n in range(13)))
    build(facts, "--type", "new", "--out", tmp_path / "set")
    with (tmp_path / "set/review.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 3 and all(row["subject"][:2] + row["object"][:2] == "'='1" for row in rows)

    def review(*verdicts):
        lines = [f"{row['id']};{verdict}" for row, verdict in zip(rows, verdicts, strict=True)]
        (tmp_path / "done.csv").write_text("\r\n".join(["ID;Verdict", *lines]))
        return build(
            tmp_path / "set/cases.jsonl",
            "--verdicts",
            tmp_path / "done.csv",
            "--out",
            tmp_path / "final",
        )

    assert review("maybe", "", "") == 2 and review("No", "YES", "") == 0
    final = (tmp_path / "final/cases.jsonl").read_text()
    assert [row["id"] in final for row in rows] == [False, True, True] and final.count("\n") == 9


def test_calls_are_retried_cached_and_resumed_and_the_key_is_never_written(
    serve, facts, tmp_path, monkeypatch
):
    server = serve()
    monkeypatch.setattr(speakers, "RETRIES", 1)
    builder = Builder(
        type="new",
        generator="writer",
        generator_url=server.url,
        workers=1,
        cache=tmp_path / "cache",
    )
    server.statuses = [200, 429, 200, *[401] * 9]
    with pytest.raises(InputError, match="run the same command") as failure:
        builder.build([facts])
    server.statuses.clear()
    for _ in range(2):
        builder.build([facts]).save(tmp_path / "set", overwrite=True)
    assert (
        server.calls.count((200, f"Bearer {KEY}"))
        == 6
        == len(read_cases(tmp_path / "set/cases.jsonl"))
    )
    written = [path.read_text() for path in tmp_path.rglob("*.*")]
    assert not any(KEY in text for text in [str(failure.value), *written])


def test_the_verifier_drops_cases_and_never_gets_the_generators_key(
    serve, facts, tmp_path, monkeypatch
):
    writer, judge = serve(), serve()
    monkeypatch.setenv("GENERATOR_API_KEY", "writers-own")
    facts.write_text("subject,relation,object\nUr,P17,Iraq\nBrill,P17,Peru")
    roles = {
        "generator": "writer",
        "generator_url": writer.url,
        "verifier": "judge",
        "verifier_url": judge.url,
    }
    built = Builder(type="new", cache=tmp_path, **roles).build([facts])
    assert [case["new_prompt"] for case in built.cases] == ["Ur trades with"]
    assert [drop.reason for drop in built.dropped] == ["the verifier rejects it"]
    assert {key for _, key in writer.calls + judge.calls} == {"Bearer writers-own", "Bearer none"}


def test_verdicts_in_json_may_be_booleans_or_numbers(facts, tmp_path, capsys):
    build(facts, "--type", "new", "--out", tmp_path / "set")
    cases, verdicts = tmp_path / "set/cases.jsonl", tmp_path / "verdicts.json"
    ids = [json.loads(line)["id"] for line in cases.read_text().splitlines()]

    def review(records):
        verdicts.write_text(json.dumps(records))
        return build(cases, "--verdicts", verdicts, "--out", tmp_path / "final")

    for bad in ([True], [{"id": ["a"]}], [{"id": ids[0], "verdict": [1]}]):
        assert review(bad) == 2 and "verdicts.json: record 1" in capsys.readouterr().err
    given = [True, False, 0, 1.0, None]
    assert review([{"ID": id, "verdict": v} for id, v in zip(ids, given, strict=False)]) == 0
    final = (tmp_path / "final/cases.jsonl").read_text()
    assert [id in final for id in ids[:5]] == [True, False, False, True, True]
