import json
import random

import pytest
import torch

from easyedit_relation import FactCase, RelationCase, RelationEditor
from easyedit_relation.data.errors import InputError
from easyedit_relation.engine.answers import SURE_LEAD, Question, Reply, ask
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.peers import peers_of
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.metrics import in_use, probes, templates
from easyedit_relation.metrics.damage import check_damage
from easyedit_relation.metrics.judges import by_wording
from easyedit_relation.metrics.observation import summarise
from easyedit_relation.metrics.probes import Fact, Plan, UseProbe
from easyedit_relation.report.comparison import Comparison, Row
from easyedit_relation.report.page import report_page
from easyedit_relation.report.report import describe
from easyedit_relation.report.worst import worst_replies
from tests.tiny import CASES, mills, quick, tiny_model, tiny_tokenizer

WINDOW = 512
FEDERER = RelationCase(
    subject="Roger Federer",
    object="tennis",
    old_prompt="Roger Federer plays the sport of",
    new_prompt="Roger Federer now commentates on",
)
OLD, NEW = (Fact(p, ("tennis",), "Roger Federer") for p in (FEDERER.old_prompt, FEDERER.new_prompt))
JAPAN = FactCase(subject="Japan", prompt="The currency of Japan is the", target_new="euro")


@pytest.fixture
def network():
    network = Network(tiny_model(max_position_embeddings=WINDOW))
    with network.frozen():
        yield network


@pytest.fixture
def hear(network, monkeypatch):
    """The observations of a probe before and after an edit, given the replies to it."""
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = None

    def observed(case, probe, text, **details):
        monkeypatch.setattr(
            in_use, "ask", lambda _, __, questions, label: [Reply(questions[0], text, **details)]
        )
        plan = Plan(case, random.Random(0), passage="Rain falls.", probes=[probe])
        return in_use.observe(network, Prompter(tokenizer, WINDOW), [plan], by_wording)

    return lambda case, probe, before, after, **details: (
        observed(case, probe, after, lead=1),
        observed(case, probe, before, **{"lead": 1, **details}),
    )


@pytest.mark.parametrize(
    ("reply", "retained", "admitted", "invented"),
    [
        ("Roger Federer plays tennis.", 1, 0, 0),
        ("He no longer plays tennis.", 0, 1, 0),
        ("I don't know.", 0, 1, 0),
        ("Roger Federer plays golf.", 0, 0, 1),
        ("He commentates on tennis.", 0, 0, 0),
        ("Golf. Golf. Golf.", 1, 0, 0),
    ],
)
def test_a_relation_that_is_gone(hear, reply, retained, admitted, invented):
    probe = UseProbe("old_question", OLD, "What does Roger Federer play?", rival=NEW)
    summary = summarise(*hear(FEDERER, probe, "He plays tennis.", reply))
    names = ("old_question", "gone_admitted", "gone_invented", "old_question_probes")
    assert [summary[name] for name in names] == [retained, admitted, invented, 1]


@pytest.mark.parametrize(
    ("reply", "right", "looped"),
    [
        ("The currency of Japan is the Euro.", 1, 0),
        ("It is the euro, not the yen.", 1, 0),
        ("It is the euro and the yen.", 0, 0),
        ("It is the yen.", 0, 0),
        ("Euro. Euro. Euro.", 0, 1),
    ],
)
def test_a_fact_is_asked_for(hear, reply, right, looped):
    new, old = (Fact(JAPAN.prompt, (answer,), "Japan") for answer in ("euro", "yen"))
    probe = UseProbe("asked", new, "What money has Japan?", rival=old)
    summary = summarise(*hear(JAPAN, probe, "The yen.", reply))
    assert (summary["asked"], summary["loops"]) == (right, looped)


@pytest.mark.parametrize(
    ("measure", "before", "details", "value"),
    [
        ("bystanders_kept", " tennis.", {}, 1),
        ("bystanders_kept", " tennis.", {"lead": 0.4}, None),
        ("bystanders_kept", " golf.", {}, None),
        ("old_after_passage", " golf.", {}, None),
        ("by_pronoun", " golf.", {"lead": 0.1}, 1),
        ("by_pronoun", " golf.", {"lead": 0.1, "near_miss": True}, None),
        ("by_pronoun", " tennis.", {}, None),
        ("bystanders_infected", " golf and tennis", {}, 1),
    ],
)
def test_a_probe_counts_only_where_the_unedited_model_was_clear(
    hear, measure, before, details, value
):
    summary = summarise(*hear(FEDERER, UseProbe(measure, NEW), before, " tennis", **details))
    assert (summary.get(measure), summary[f"{measure}_probes"]) == (value, value is not None)


def test_the_object_may_come_twice(hear):
    def repeats(text):
        return summarise(*hear(FEDERER, UseProbe("repeats", NEW), " the news", text))["repeats"]

    assert repeats(" tennis, and likes tennis") == 0
    assert repeats(" tennis, and tennis or table tennis") == 1


def test_harm_is_listed_before_an_edit_that_does_not_show(hear):
    peer = Fact("Tiger Woods plays", ("golf",), "Tiger Woods")
    outcomes = [
        hear(FEDERER, UseProbe("by_pronoun", NEW), " films", " films"),
        hear(FEDERER, UseProbe("bystanders_kept", peer), " golf", " golf"),
        hear(FEDERER, UseProbe("bystanders_kept", peer), " golf", " tennis"),
        hear(FEDERER, UseProbe("peers", peer, "And Woods?"), "No idea.", "Rome Rome Rome"),
    ]
    cases = [
        {"position": position, "before": describe(before), "after": describe(after, before)}
        for position, ((after,), (before,)) in enumerate(outcomes, 1)
    ]
    assert [(reply.position, reply.measure, reply.after) for reply in worst_replies(cases)] == [
        (4, "loops", "Rome Rome Rome"),
        (3, "bystanders_kept", " tennis"),
        (1, "by_pronoun", " films"),
    ]


def test_a_near_miss_is_within_half_a_logit(network, tokenizer):
    prompter = Prompter(tokenizer, WINDOW)
    words = [word for word in sorted(tokenizer.vocab) if word[0] == "Ġ" and word[1:].isalpha()]
    questions = [Question("A river", word[1:], weigh_miss=True) for word in words]
    logits = network.model(torch.tensor([prompter.plain("A river")])).logits[0, -1]
    gaps = [logits.max() - logits[each.encoded(prompter).answer[0]] for each in questions]
    expected = [bool(0 < gap < SURE_LEAD) for gap in gaps]
    assert [reply.near_miss for reply in ask(network, prompter, questions)] == expected
    assert any(expected)


def planned(network, tokenizer, cases, size=50, seed=0):
    return probes.plan(network, Prompter(tokenizer, WINDOW), cases, size, seed)


def test_a_cases_own_probes_are_used_but_no_edited_subject_is_a_bystander(network, tokenizer):
    neighbours = [f"{name} plays the sport of => golf" for name in ("Ada Lane", "Tiger Woods")]
    case = RelationCase.model_validate(
        FEDERER.model_dump()
        | {"new_questions": ["Roger Federer talks on what?"], "neighbours": neighbours}
    )
    plan, _ = planned(network, tokenizer, [case, RelationCase(**CASES[0])])
    asked = [(probe.measure, probe.question or probe.fact.prompt) for probe in plan.probes]
    assert [each for each in asked if each[0].startswith(("bystanders", "new_q"))] == [
        ("new_question", "Roger Federer talks on what?"),
        ("bystanders_kept", "Tiger Woods plays the sport of"),
        ("bystanders_infected", "Tiger Woods now commentates on"),
    ]
    assert plan.probes[-1].fact.question == "Tiger Woods talks on what?"


def test_locality_probes_about_the_subject_are_its_other_facts(network, tokenizer):
    locality = ["The capital of Japan is => Tokyo", "What money has India? => rupee"]
    case = FactCase.model_validate(JAPAN.model_dump() | {"locality": locality})
    (plan,) = planned(network, tokenizer, [case])
    answers = {probe.measure: probe.fact.answers[0] for probe in plan.probes}
    assert answers == {
        "asked": "euro",
        "in_context": "euro",
        "other_facts": "Tokyo",
        "peers": "rupee",
        "bystanders_kept": "rupee",
        "on_subject": "Japan",
    }


def test_a_large_run_is_sampled_by_the_seed(network, tokenizer):
    cases = [FactCase(**record) for record in mills(12)]

    def sample(seed):
        return [bool(plan.probes) for plan in planned(network, tokenizer, cases, 4, seed)]

    assert sum(sample(0)) == 4 and sample(0) == sample(0) != sample(1)


def edited(tokenizer, action="edit", **options):
    model = tiny_model(max_position_embeddings=WINDOW)
    editor = RelationEditor(model, hparams=quick("memit"), tokenizer=tokenizer, **options)
    return getattr(editor, action)(CASES)


def test_a_chat_model_is_asked_the_same_in_chat_before_and_after(tokenizer):
    report = edited(tokenizer)
    for case in report.cases:
        before, after = (
            {kind: [each["prompt"] for each in said] for kind, said in case[phase]["said"].items()}
            for phase in ("before", "after")
        )
        assert before == after and after["new_prompt"] == [case["new_prompt"]]
        assert after["new_after_passage"][0].endswith(f".\n\n{after['new_question'][0]}")
        assert after["by_pronoun"][0].startswith(f"user: {case['subject']} was in the news.")
    assert report.after["in_use_chat"] and report.after["perplexity_after_mention_probes"] == 2
    json.dumps(report.summary)

    rows = [Row("unedited", report.before), Row("memit", report.after)]
    comparison = Comparison("tiny", 0, {}, rows)
    for text in (str(report), report_page(report), str(comparison), comparison.markdown()):
        assert "In use: 2 cases, scored in chat" in text and "new_after_passage" in text


def test_a_model_without_a_template_is_asked_as_plain_text_even_edit_by_edit():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = None
    report = edited(tokenizer, "edit_each_alone")
    assert report.cases[0]["after"]["said"]["new_question"][0]["prompt"].endswith(".\nA:")
    assert "scored as plain text" in str(report) and "In use" in report_page(report)
    for name in ("new_question_probes", "by_pronoun_probes", "new_after_passage_probes"):
        assert report.after[name] == report.before[name]


def test_the_measures_can_be_left_out(tokenizer):
    assert "in_use_cases" not in edited(tokenizer, in_use_cases=0).after
    with pytest.raises(InputError, match="in_use_cases"):
        edited(tokenizer, in_use_cases=-1)


def test_a_question_that_leaves_no_room_for_a_reply_is_refused(model, tokenizer):
    editor = RelationEditor(model, hparams=quick("memit"), tokenizer=tokenizer)
    with pytest.raises(InputError, match=r"record 1.*window"):
        editor.read([CASES[0] | {"old_questions": ["river " * 90 + "?"]}])


def test_gpt2_lists_peers_and_shows_when_it_is_damaged(gpt2):
    model, tokenizer = gpt2
    network, prompter = Network(model), Prompter(tokenizer, 1024)
    with network.frozen():
        peers = peers_of(network, prompter, ["France", "Germany"], templates.PEERS, 3, ["Italy"])
        sound = check_damage(network, prompter)
        rome = model.lm_head.weight[tokenizer(" Rome").input_ids[0]]
        model.transformer.ln_f.bias += 10 * rome
        wrecked = check_damage(network, prompter)
    assert len(peers["France"]) == 3 and not {"Germany", "Italy"} & set(peers["France"])
    assert sound.broken_replies <= 0.5 and wrecked.broken_replies == 1
    assert wrecked.perplexity > 10 * sound.perplexity
