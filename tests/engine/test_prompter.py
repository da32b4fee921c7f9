import pytest
from tokenizers.processors import TemplateProcessing

from easyedit_relation import InputError
from easyedit_relation.engine.prompter import Prompter
from tests.tiny import tiny_tokenizer


@pytest.mark.parametrize("bos", [False, True])
@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize(
    ("prompt", "subject", "seen"),
    [
        ("Ada Lane plays for", "Ada Lane", "Ada Lane"),
        ("  The club of ada lane is", "Ada Lane", "The club of ada lane"),
        ("Iran, or the Iranian state, is in", "Iran", "Iran"),
        ("Ur is old. The king of Ur was", "Ur", "Ur is old. The king of Ur"),
        ("The Ada\xa0Lane club", "Ada Lane", "The Ada\xa0Lane"),
        ("北京的人口是", "北京", "北京"),
        ("{x} <b>{}</b> Brill {0} is", "Brill", "{x} <b>{}</b> Brill"),
    ],
)
def test_the_key_is_read_at_the_end_of_the_subject(bos, chat, prompt, subject, seen):
    tokenizer = tiny_tokenizer(bos, padding_side="left")
    encoded = Prompter(tokenizer, 128, chat).encode(prompt, subject, "Europe", prefix="So. ")
    text = tokenizer.decode(encoded.up_to("subject_last"))
    assert text.split("So. ")[1].strip() == seen
    assert encoded.prompt.count(0) == (3 if chat else bos)
    assert tokenizer.decode(encoded.answer) == ("Europe" if chat or "北京" in prompt else " Europe")


def test_control_tokens_in_a_prompt_stay_text(tokenizer):
    assert tokenizer.eos_token_id not in Prompter(tokenizer, 128).encode("a </s> b").prompt
    with pytest.raises(InputError, match="control token"):
        Prompter(tokenizer, 128, use_chat_template=True).encode("a </s> b")


def test_a_prompt_longer_than_the_window_is_refused(tokenizer):
    with pytest.raises(InputError, match="window of 16"):
        Prompter(tokenizer, 16).encode("word " * 20)


def test_a_reply_ends_with_the_models_turn(tokenizer):
    tokens = tokenizer("no</s><s>assistant Europe").input_ids
    assert Prompter(tokenizer, 128).decode(tokens) == "no"


HISTORY = (("system", "Be brief."), ("user", "Who is Ada Lane?"), ("assistant", "A miller."))
TURNS = "{% for m in messages %}BODY{% endfor %}{{ '<s>assistant\n' }}"
TURN = "<s>{{ m.role }}\n{{ m.content | trim }}</s>"


def chat_prompter(template):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template
    return Prompter(tokenizer, 128, use_chat_template=True)


def test_a_conversation_comes_before_the_prompt_and_a_begun_reply_after_it():
    prompter = chat_prompter(TURNS.replace("BODY", TURN))
    encoded = prompter.encode(
        "Who is Ada Lane?", "Ada Lane", "a coach", history=HISTORY, reply="Ada Lane is"
    )
    seen = (
        "<s>system\nBe brief.</s><s>user\nWho is Ada Lane?</s><s>assistant\nA miller.</s>"
        "<s>user\nWho is Ada Lane"
    )
    decode = prompter.tokenizer.decode
    assert decode(encoded.up_to("subject_last")) == seen
    assert decode(encoded.prompt) == f"{seen}?</s><s>assistant\nAda Lane is"
    assert decode(encoded.answer) == " a coach"


@pytest.mark.parametrize("instead", ["{{ raise_exception('No system role') }}", ""])
def test_a_template_without_a_system_role_gets_it_in_the_first_user_turn(instead):
    body = "{% if m.role == 'system' %}" + instead + "{% else %}" + TURN + "{% endif %}"
    prompter = chat_prompter(TURNS.replace("BODY", body))
    encoded = prompter.encode(" Be brief, Ada", "brief", history=HISTORY[:1])
    seen = prompter.tokenizer.decode(encoded.up_to("subject_last"))
    assert seen == "<s>user\nBe brief.\n\n Be brief"


def test_a_thinking_model_is_asked_not_to_think():
    off = "{% if enable_thinking is false %}<think></think>{% endif %}"
    prompter = chat_prompter(TURNS.replace("BODY", TURN) + off)
    assert prompter.tokenizer.decode(prompter.encode("Who?").prompt).endswith("</think>")


@pytest.mark.parametrize(
    ("chat", "conversation", "message"),
    [
        (False, {"history": HISTORY}, "needs a chat template"),
        (False, {"reply": "It is"}, "needs a chat template"),
        (True, {"history": [("asistant", "So.")]}, "did you mean 'assistant'"),
        (True, {"history": [("user", "a </s> b")]}, "control token"),
    ],
)
def test_a_conversation_that_cannot_be_rendered_is_refused(tokenizer, chat, conversation, message):
    with pytest.raises(InputError, match=message):
        Prompter(tokenizer, 128, chat).encode("Who?", **conversation)


@pytest.mark.parametrize(
    ("layout", "opening"),
    [("</s> <s> $A", (1, 0)), ("</s> $A", (1,)), ("<s> $A </s>", (0,)), ("$A </s>", ())],
)
def test_text_opens_as_the_tokenizer_opens_it_and_no_label_is_special(layout, opening):
    tokenizer = tiny_tokenizer()
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        layout, special_tokens=[("<s>", 0), ("</s>", 1)]
    )
    prompter = Prompter(tokenizer, 16)
    encoded = prompter.encode("Ur is in", "Ur", "Iraq")
    assert encoded.prompt == opening + prompter.plain("Ur is in")
    assert encoded.up_to("subject_last") == opening + prompter.plain("Ur")
    pieces = prompter.passages("", "A river begins in the hills. " * 9, 64)
    assert all(given[: len(opening)] == opening for given, _ in pieces)
    assert max(len(given + labels) for given, labels in pieces) <= 16
    assert not {0, 1} & {*encoded.answer, *(token for _, labels in pieces for token in labels)}
