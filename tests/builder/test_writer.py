import json

import pytest

from easyedit_relation import InputError, RelationEditor, add_training_prompts
from easyedit_relation.cli.main import main
from easyedit_relation.engine.ledger import Ledger
from tests.builder.server import KEY, completion

CASE = {
    "subject": "Ada Lane",
    "object": "tennis",
    "old_prompt": "Ada Lane plays",
    "new_prompt": "Ada Lane coaches",
    "new_paraphrases": ["The sport that Ada Lane teaches is"],
    "training_prompts": ["Ada Lane tutors"],
}
NEW = """Sure! Here they are:
1. Ada Lane trains players of tennis.
2) "The sport that Ada Lane teaches is tennis."
- Tennis is what Ada Lane coaches.
* She coaches tennis.
Ada Lane is known for tennis.
Does Ada Lane coach tennis?
Which sport does Ada Lane coach?"""
OLD = "Ada Lane competes in Tennis\nAda Lane is known for tennis.\nWhat does Ada Lane pla"


@pytest.fixture
def writer(serve):
    server = serve()
    server.orders = []

    def respond(call, _):
        server.orders.append(call["messages"][0]["content"])
        return completion(NEW) if "coaches" in server.orders[-1] else completion(OLD, "length")

    server.respond = respond
    return server


def test_only_usable_wordings_that_score_nothing_are_added(writer, tmp_path):
    (case,) = add_training_prompts([CASE], "author", writer.url, tmp_path)
    assert case.training_prompts == (
        "Ada Lane tutors",
        "Ada Lane trains players of",
        "Which sport does Ada Lane coach?",
    )
    assert case.old_training_prompts == ("Ada Lane competes in",)
    assert not any("teaches" in order for order in writer.orders)
    assert writer.calls == [(200, f"Bearer {KEY}")] * 4

    assert list(add_training_prompts([CASE], "author", writer.url, tmp_path)) == [case]
    assert len(writer.calls) == 4


def test_a_server_that_fails_is_named(writer, tmp_path):
    writer.statuses = [401] * 4
    with pytest.raises(InputError, match="author: the server failed: HTTP 401"):
        add_training_prompts([CASE], "author", writer.url, tmp_path)


def test_a_local_writer_that_writes_nothing_usable_is_reported(model_folder, tmp_path, caplog):
    (case,) = add_training_prompts([CASE], str(model_folder), cache=tmp_path)
    assert case.training_prompts == ("Ada Lane tutors",)
    assert "wrote no usable prompt for 1 cases, such as record 1" in caplog.text


def test_the_command_trains_on_what_the_writer_wrote(writer, model_folder, tmp_path, capsys):
    (tmp_path / "cases.jsonl").write_text(json.dumps(CASE))
    command = f"edit {tmp_path}/cases.jsonl --model {model_folder} --out {tmp_path}/out --no-eval"
    command += f" --set num_steps=1 --set undo_damage=false --writer-url {writer.url}"
    assert main(command.split()) == 2 and "needs --writer" in capsys.readouterr().err
    assert main([*command.split(), "--writer", "author"]) == 0

    editor = RelationEditor(str(model_folder))
    editor.load(tmp_path / "out")
    new, _ = Ledger.of(editor.model).notes["relink subject: Ada Lane"]["claims"]
    assert {"before": "", "after": " trains players of"} in new["paraphrases"]
