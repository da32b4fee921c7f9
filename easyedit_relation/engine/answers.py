"""What a model says to prompts, by greedy decoding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..data.text import says
from .generation import generate
from .network import Network
from .prompter import Prompter

#: A model may spell an answer in more tokens than its tokenizer would.
_SPARE_TOKENS = 4
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Question:
    prompt: str
    answer: str
    #: Go on for this many tokens even when it is clear whether the answer comes.
    min_tokens: int = 0
    #: Go on until the reply has as many whole words as the answer.
    whole_words: bool = False
    #: Other answers that are as good.
    aliases: tuple[str, ...] = ()

    @property
    def accepted(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.answer, *self.aliases)))


@dataclass(frozen=True)
class Reply:
    question: Question
    text: str
    #: How far the first token is ahead of the next likeliest, in logits.
    lead: float = 0.0

    @property
    def says_answer(self) -> bool:
        return any(says(self.text, answer) for answer in self.question.accepted)

    @property
    def opening(self) -> str:
        """The reply, cut to the answer's number of words."""
        ends = [word.end() for word in _WORD.finditer(self.text)]
        wanted = _word_count(self.question.answer)
        return self.text[: ends[wanted - 1] if len(ends) >= wanted else None].strip()


def _word_count(text: str) -> int:
    return max(1, len(_WORD.findall(text)))


def ask(
    network: Network, prompter: Prompter, questions: Sequence[Question], label: str | None = None
) -> list[Reply]:
    """Decode each prompt for only as long as its question needs."""
    distinct = list(dict.fromkeys(questions))
    encoded = [prompter.encode(q.prompt, answer=max(q.accepted, key=len)) for q in distinct]

    def finished(index: int, tokens: list[int]) -> bool:
        if tokens[-1] in prompter.special_tokens:
            return True
        question = distinct[index]
        # Half a character decodes to U+FFFD, and settles nothing.
        text = prompter.decode(tokens).lstrip().rstrip("\ufffd")
        if len(tokens) < question.min_tokens or any(a.startswith(text) for a in question.accepted):
            return False
        whole = len(re.findall(r"\w\W", text))
        return not question.whole_words or whole >= _word_count(question.answer)

    limits = [
        max(len(tokens.answer) + _SPARE_TOKENS, question.min_tokens)
        for question, tokens in zip(distinct, encoded, strict=True)
    ]
    continuations = generate(network, [e.prompt for e in encoded], limits, finished, label=label)
    replies = {
        question: Reply(question, prompter.decode(continuation.tokens), continuation.lead)
        for question, continuation in zip(distinct, continuations, strict=True)
    }
    return [replies[question] for question in questions]
