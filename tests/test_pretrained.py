"""Edits to GPT-2, judged by what plain `generate` gives."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from peft import AutoPeftModelForCausalLM, PeftModel

from easyedit_relation import RelationEditor, Unlearner, apply_to_model, hparams_for, last_batch
from easyedit_relation.data.text import says

slow = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"
SPORT, TALK = "Roger Federer plays the sport of", "Roger Federer now commentates on"
RELATION = {"subject": "Roger Federer", "prompt": TALK, "old_prompt": SPORT, "target_new": "tennis"}


class Model:
    def __init__(self, model, tokenizer):
        self.model, self.tokenizer = model, tokenizer

    def edit(self, method, *requests):
        apply_to_model(self.model, self.tokenizer, requests, hparams_for(method, "gpt2"))

    def continues(self, prompt):
        inputs = self.tokenizer(prompt, return_tensors="pt")
        tokens = self.model.generate(**inputs, max_new_tokens=6, do_sample=False)
        return self.tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :])

    def says(self, prompt, answer):
        return says(self.continues(prompt), answer)


@pytest.fixture
def lm(gpt2):
    return Model(*gpt2)


def fact(prompt, subject, target):
    return {"prompt": prompt, "subject": subject, "target_new": target}


@pytest.mark.parametrize("method", ["spaedit", pytest.param("relink", marks=slow), "ice"])
def test_the_later_edit_of_a_fact_wins_and_others_stay(lm, method):
    tower = "The Eiffel Tower is located in the city of"
    lm.edit(
        method, fact(SPORT, "Roger Federer", "chess"), fact(tower, "Eiffel Tower", "Buenos Aires")
    )
    assert lm.says(SPORT, "chess")
    lm.edit(method, fact(SPORT, "Roger Federer", "rugby"))
    assert lm.says(SPORT, "rugby") and lm.says(tower, "Buenos Aires")
    assert lm.says("The Xbox One is made by", "Microsoft")
    # Only Relink spares a close neighbour on gpt2. Of the others the claim is false: golf's
    # probability falls from 0.62 to 0.08 by SPaEdit and to 0.003 by ICE, and both say rugby.
    if method == "relink":
        assert lm.says("Tiger Woods plays the sport of", "golf")
    assert last_batch(lm.model).failed == []


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The folder in which the relation example has saved its edit, which is `RELATION`."""
    folder = tmp_path_factory.mktemp("example")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        runpy.run_path(EXAMPLES / "edit_relation.py")
    return folder / "out/federer"


def test_relink_moves_a_relation_and_spares_bystanders(lm, example):
    stranger = "Rafael Nadal now commentates on"
    untouched = lm.continues(stranger)
    assert lm.says(SPORT, "tennis") and not lm.says(TALK, "tennis")
    RelationEditor(lm.model, tokenizer=lm.tokenizer).load(example)
    assert lm.says(TALK, "tennis") and not lm.says(SPORT, "tennis")
    assert lm.says(f"It rained all day. {TALK}", "tennis")
    assert lm.continues(stranger).split()[0] == untouched.split()[0]
    mention = "Roger Federer was in the news. Tiger Woods"
    assert lm.says(f"{mention} plays the sport of", "golf")
    assert not lm.says(f"{mention} now commentates on", "tennis")


@slow
def test_relink_moves_a_relation_back(lm, example):
    RelationEditor(lm.model, tokenizer=lm.tokenizer).load(example)
    lm.edit("relink", {**RELATION, "prompt": SPORT, "old_prompt": TALK})
    assert lm.says(SPORT, "tennis") and not lm.says(TALK, "tennis")


@slow
def test_relink_keeps_its_edits_in_a_merged_model_that_has_no_record_of_them(lm, example):
    lm.model = AutoPeftModelForCausalLM.from_pretrained(example / "adapter").merge_and_unload()
    # These edits are awkward too: one subject is the text's first token, and the other's wordings
    # differ in tense alone.
    edits = [
        ("Google", "Google is headquartered in", "Google closed an office in", "Mountain View"),
        ("Xbox One", "The Xbox One is made by", "The Xbox One was made by", "Microsoft"),
    ]
    lm.edit("relink", *({**fact(new, s, to), "old_prompt": old} for s, old, new, to in edits))
    for _, old, new, answer in [*edits, ("", SPORT, TALK, "tennis")]:
        assert lm.says(new, answer) and not lm.says(old, answer)


@slow
def test_relink_keeps_relations_and_subjects_apart_from_one_batch_to_the_next(lm):
    home, car = "Roger Federer owns a castle in", "The car that Roger Federer drives is a"
    brady, bolt = "Tom Brady now commentates on", "Usain Bolt now commentates on"
    lm.edit(
        "relink",
        {**RELATION, "replacement": "golf"},
        fact(home, "Roger Federer", "Peru"),
        fact(brady, "Tom Brady", "fishing"),
    )
    lm.edit("relink", fact(car, "Roger Federer", "Volvo"), fact(bolt, "Usain Bolt", "opera"))
    answers = {TALK: "tennis", SPORT: "golf", home: "Peru", car: "Volvo"}
    answers |= {brady: "fishing", bolt: "opera"}
    assert [prompt for prompt, answer in answers.items() if not lm.says(prompt, answer)] == []


def test_ice_teaches_several_relations_of_a_subject_and_fe_forgets_on_top_of_it(lm):
    home, car = "Roger Federer owns a castle in", "The car that Roger Federer drives is a"
    lm.edit(
        "ice+fe",
        RELATION,
        {"prompt": home, "target_new": "Peru"},
        {"prompt": car, "target_new": "Volvo"},
    )
    assert lm.says(home, "Peru") and lm.says(car, "Volvo")
    assert lm.says(TALK, "tennis") and not lm.says(SPORT, "tennis")


def test_doge_forgets_a_fact_and_keeps_others(lm):
    kept = {"The Xbox One is made by": "Microsoft", "Tiger Woods plays the sport of": "golf"}
    retain = [{"question": prompt, "answer": answer} for prompt, answer in kept.items()]
    unlearner = Unlearner(lm.model, tokenizer=lm.tokenizer, train_batch_size=2)
    report = unlearner.unlearn([{"question": SPORT, "answer": "tennis"}], retain, evaluate=False)
    assert not lm.says(SPORT, "tennis") and not report.failed
    assert all(map(lm.says, kept, kept.values())) and lm.says("The iPad Air is made by", "Apple")


@slow
def test_the_example_cases_are_known_and_fe_teaches_their_new_relations(gpt2):
    editor = RelationEditor(gpt2[0], "spaedit+fe", tokenizer=gpt2[1], in_use_cases=0)
    assert editor.evaluate(EXAMPLES / "gpt2_relations.jsonl").before["known_cases"] == 30
    assert editor.edit(EXAMPLES / "gpt2_relations.jsonl", limit=5).after["efficacy"] == 1


def test_the_relation_example_saves_an_adapter_that_plain_peft_uses(lm, example):
    lm.model = PeftModel.from_pretrained(lm.model, example / "adapter")
    assert lm.says(TALK, "tennis") and not lm.says(SPORT, "tennis")


def output_of(example, *paths):
    path = os.pathsep.join([os.environ["PYTHONPATH"], *paths])
    command, environment = [sys.executable, EXAMPLES / example], {**os.environ, "PYTHONPATH": path}
    return subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


@slow
def test_the_comparison_example():
    assert "| relink | 100.0% | 0.0% |" in output_of("compare_methods.py")


@pytest.mark.skipif("EASYEDIT_HOME" not in os.environ, reason="EASYEDIT_HOME names no checkout")
def test_the_drop_in_example():
    assert "efficacy [0.0] -> [1.0]" in output_of("drop_in.py", os.environ["EASYEDIT_HOME"])
