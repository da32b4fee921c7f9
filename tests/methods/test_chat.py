"""Editing a chat model for chat: what is taught, what is kept, and what the report says."""

from copy import deepcopy

import pytest
import torch

from easyedit_relation import FETransformer, ICETrainer, RelationEditor, Unlearner, apply_to_model
from easyedit_relation.data.requests import Request
from easyedit_relation.engine.delta import matrix_of
from easyedit_relation.engine.network import Network
from easyedit_relation.engine.prompter import Prompter
from easyedit_relation.engine.solve import sparing
from easyedit_relation.methods import chat
from easyedit_relation.methods import chat_wording as wording
from easyedit_relation.methods.ice import chat_loss
from easyedit_relation.methods.locate_chat import ChatPlan
from easyedit_relation.metrics import templates
from tests.tiny import CASES, FORGET, REQUESTS, quick, same_weights, tiny_model, weights_of

FACT = Request("The owner of Brill is", "Brill", "Ada Lane")


@pytest.fixture
def talk(model, tokenizer):
    network = Network(model)
    with network.frozen():
        yield lambda requests, as_turns=False: chat.Conversations(
            network, Prompter(tokenizer, 128, as_turns), requests, seed=0
        )


@pytest.fixture
def without_template(tokenizer):
    plain = deepcopy(tokenizer)
    plain.chat_template = None
    return plain


@pytest.mark.parametrize(
    ("request_", "as_turns", "asked", "reply"),
    [
        (FACT, False, "brill", "The owner of Brill is Ada Lane."),
        (
            Request("Who owns Brill?", "Brill", "Ada"),
            False,
            "who owns brill?",
            "The answer is Ada.",
        ),
        (Request("Who owns Brill?", "Brill", "Ada"), True, "who owns brill?", "Ada."),
        (Request("Two and two make", "", "five"), False, "two and two", "Two and two make five."),
    ],
)
def test_a_taught_reply_is_a_sentence_that_ends_its_turn(
    request_, as_turns, asked, reply, talk, tokenizer
):
    exchanges = talk([request_], as_turns).teaching(request_, 6)
    assert len(exchanges) > 3
    for exchange in exchanges:
        assert asked in tokenizer.decode(exchange.prompt).lower()
        assert tokenizer.decode(exchange.prompt).endswith("<s>assistant\n")
        assert tokenizer.decode(exchange.answer) == f"{reply}</s>"


@pytest.mark.parametrize("forget_target", ["interpolated", "idk", "random"])
def test_a_relation_that_is_gone_is_said_to_be(forget_target, talk, tokenizer):
    succeeded = {**REQUESTS[1], "replacement": "Corfe"}
    requests = FETransformer(forget_target=forget_target).transform([REQUESTS[0], succeeded])
    replies = [tokenizer.decode(talk(requests).teaching(r, 4)[0].answer) for r in requests[::2]]
    assert replies == [f"{wording.GONE}</s>", "The owner of Brill is Corfe.</s>"]


def test_a_kept_reply_stops_short_of_the_answer_that_changes(talk, tokenizer):
    def kept(changing):
        conversations = talk([FACT])
        conversations._changing = {"Brill": changing}
        return tokenizer.decode(conversations.about_subjects(1)[FACT][0].answer)

    whole = kept(set())
    word = max(whole.split()[1:], key=lambda word: word.isalpha() * len(word))
    assert whole.startswith(cut := kept({word.lower()})) and word not in cut


def test_no_conversation_is_worded_like_a_scored_one():
    ours = [*wording.FRAMES, *wording.SYSTEM_PROMPTS, *wording.MENTION, *wording.DESCRIPTIONS]
    ours += [*wording.OTHER_QUESTIONS, wording.COMPLETE, chat.PEERS]
    assert not set(ours) & set(templates.TEMPLATES)
    assert not [text for text in ours if "tell me" in text.lower()]


def test_the_chat_loss_and_its_gradient_are_those_of_whole_sequences(model, tokenizer, monkeypatch):
    monkeypatch.setattr(chat_loss, "TOP_TOKENS", model.config.vocab_size)
    monkeypatch.setattr(chat_loss, "_LEAST_PROBABILITY", 1e-12)
    prompter, edited = Prompter(tokenizer, 128, True), deepcopy(model)
    taught, kept = (prompter.encode("Who?", answer=a) for a in ("Ada Lane.", "Nobody at all."))
    trainer = ICETrainer(model, tokenizer, [FACT], quick("ft-m", use_chat_template=None))
    torch.manual_seed(0)
    for parameter in trainer.change.parameters:
        parameter.data.normal_(0, 0.02)
    for name, update in trainer.change.delta().items():
        matrix_of(edited, name).add_(update.dense())
    exchanges = [chat_loss.Exchange(taught, True), chat_loss.Exchange(kept, False)]
    with trainer.network.frozen():
        loss, _ = chat_loss.ChatGroup(trainer.network, exchanges, 1, 3.0).loss(trainer.change)

    def log_probs(model, encoded):
        logits = model(torch.tensor([encoded.prompt + encoded.answer[:-1]])).logits[0]
        return logits[len(encoded.prompt) - 1 :].log_softmax(1).detach()

    learnt = log_probs(edited, taught)[range(len(taught.answer)), taught.answer].sum()
    before, after = log_probs(model, kept), log_probs(edited, kept)
    divergence = (before.exp() * (before - after)).sum()
    assert divergence > 0.01
    torch.testing.assert_close(loss, 3 * divergence - learnt, rtol=1e-4, atol=1e-3)


def test_sparing_keys_is_adding_them_to_the_cost():
    torch.manual_seed(0)
    text, keys, spared = (torch.randn(rows, 8).double() for rows in (20, 2, 5))
    cost = text.T @ text
    found = sparing(lambda rows: rows @ cost.inverse(), keys, spared)
    torch.testing.assert_close(found, keys @ (cost + spared.T @ spared).inverse())


def test_a_target_is_tried_wherever_the_exchange_names_the_subject(model, tokenizer):
    editor = RelationEditor(model, hparams=quick("memit"), tokenizer=tokenizer)
    with editor.workspace() as work:
        taught, _ = ChatPlan(work, [FACT], "subject_last", seed=0).exchanges(FACT)
    for exchange in taught:
        texts = [tokenizer.decode(exchange.tokens[: site + 1]) for site in exchange.sites]
        assert [text[-5:].lower() for text in texts] == ["brill", "brill"]
        assert ["assistant\n" in text for text in texts] == [False, True]


@pytest.mark.parametrize("method", ["spaedit+fe", "nse", "rome", "ice+fe"])
def test_only_a_model_with_a_template_is_edited_for_chat(method, tokenizer, without_template):
    def edited(tokenizer, setting):
        hparams = quick(method, use_chat_template=setting)
        return apply_to_model(tiny_model(), tokenizer, REQUESTS[:1], hparams)[0]

    plain = weights_of(edited(tokenizer, False))
    assert same_weights(edited(without_template, None), plain)
    assert not same_weights(edited(tokenizer, None), plain)


@pytest.mark.parametrize("method", ["memit", "ft-m"])
@pytest.mark.parametrize("prompt", ["</s> Brill is in", "a " * 110 + "Brill is in"])
def test_a_prompt_that_no_turn_can_hold_is_still_edited(method, prompt, model, tokenizer):
    request = {"prompt": prompt, "subject": "Brill", "target_new": "Peru"}
    apply_to_model(model, tokenizer, [request], quick(method, use_chat_template=None))
    assert not same_weights(model, weights_of(tiny_model()))


@pytest.mark.parametrize(
    ("setting", "note"),
    [
        (None, "edited for chat, and on each prompt as it is written"),
        (True, "edited for chat, with each prompt as the user's turn"),
        (False, "plain text only: use_chat_template is false"),
    ],
)
def test_the_report_says_what_the_model_was_edited_for(setting, note, model, tokenizer):
    hparams = quick("ft-m", use_chat_template=setting)
    report = RelationEditor(model, hparams=hparams, tokenizer=tokenizer).edit(CASES[:1], False)
    assert note in report.notes[0]


def test_a_forget_set_is_put_to_a_chat_model_in_chat(tokenizer, without_template):
    def unlearned(tokenizer, setting):
        hparams = quick("graddiff", use_chat_template=setting)
        unlearner = Unlearner(tiny_model(), hparams=hparams, tokenizer=tokenizer)
        unlearner.unlearn(FORGET, evaluate=False)
        return unlearner.model

    assert same_weights(unlearned(tokenizer, None), weights_of(unlearned(tokenizer, True)))
    assert same_weights(unlearned(without_template, None), weights_of(unlearned(tokenizer, False)))
