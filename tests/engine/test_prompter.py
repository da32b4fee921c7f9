import pytest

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
