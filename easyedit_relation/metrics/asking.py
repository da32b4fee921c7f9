"""Asking a model for a whole reply, in the way that its users would."""

from ..data.errors import InputError
from ..engine.answers import Question
from ..engine.prompter import Prompter
from .templates import PLAIN_EXAMPLES, PLAIN_QUESTION, is_embedded

#: A whole reply may take so many tokens, beside those of its answer.
REPLY_TOKENS = 32
#: Stands in where no particular answer is looked for.
ANY_ANSWER = "?"


def as_used(prompter: Prompter) -> Prompter:
    """A model that has a chat template is used through it, however it was edited."""
    return Prompter(prompter.tokenizer, prompter.window, bool(prompter.tokenizer.chat_template))


def as_plain(prompter: Prompter) -> Prompter:
    return Prompter(prompter.tokenizer, prompter.window)


def whole_reply(
    prompter: Prompter, question: str, answer: str = ANY_ANSWER, lead: str = ""
) -> Question:
    """`lead` is a paragraph that comes before the question."""
    lead, length = lead and f"{lead}\n\n", REPLY_TOKENS + len(prompter.plain(answer))
    if prompter.use_chat_template:
        return Question(lead + question, answer, length)
    # The examples go first, so that a pronoun still follows the mention that it stands for.
    examples = PLAIN_EXAMPLES if is_embedded(question) else ""
    prompt = examples + lead + PLAIN_QUESTION.format(question)
    return Question(prompt, answer, length, one_line=True)


def fits(prompter: Prompter, question: Question) -> bool:
    """Whether the question can be put, with room in the window for its whole reply."""
    try:
        return len(question.encoded(prompter).prompt) + question.min_tokens <= prompter.window
    except InputError:
        return False
