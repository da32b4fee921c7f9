"""What a model says to prompts, by greedy decoding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..data.text import says
from .generation import Continuation, generate
from .network import Network
from .prompter import Encoded, History, Prompter
from .readers import likelihoods

#: A model may spell an answer in more tokens than its tokenizer would.
_SPARE_TOKENS = 4
#: The gap, in logits, at which a model counts as sure of one token over another.
SURE_LEAD = 0.5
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
    #: In a chat, the turns before the prompt, and the words that the assistant's turn starts with.
    history: History = ()
    reply_start: str = ""
    #: End the reply with its line, after which a model without turns starts on something else.
    one_line: bool = False
    #: Find out whether a reply that does not say the answer came near to it.
    weigh_miss: bool = False

    @property
    def accepted(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.answer, *self.aliases)))

    def encoded(self, prompter: Prompter) -> Encoded:
        """With its longest answer."""
        answer = max(self.accepted, key=len)
        return prompter.encode(
            self.prompt, answer=answer, history=self.history, reply=self.reply_start
        )


@dataclass(frozen=True)
class Reply:
    question: Question
    text: str
    #: How far the first token is ahead of the next likeliest, in logits.
    lead: float = 0.0
    #: Whether the answer's first token lost by less than `SURE_LEAD`, if the question weighs that.
    near_miss: bool = False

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
    encoded = [question.encoded(prompter) for question in distinct]

    def finished(index: int, tokens: list[int]) -> bool:
        if tokens[-1] in prompter.special_tokens:
            return True
        question = distinct[index]
        # Half a character decodes to U+FFFD, and settles nothing.
        text = prompter.decode(tokens).lstrip().rstrip("\ufffd")
        if question.one_line and "\n" in text:
            return True
        if len(tokens) < question.min_tokens or any(a.startswith(text) for a in question.accepted):
            return False
        whole = len(re.findall(r"\w\W", text))
        return not question.whole_words or whole >= _word_count(question.answer)

    limits = [
        max(len(tokens.answer) + _SPARE_TOKENS, question.min_tokens)
        for question, tokens in zip(distinct, encoded, strict=True)
    ]
    continuations = generate(network, [e.prompt for e in encoded], limits, finished, label=label)
    near_misses = _near_misses(network, distinct, encoded, continuations)
    replies = {}
    for index, (question, continuation) in enumerate(zip(distinct, continuations, strict=True)):
        text = prompter.decode(continuation.tokens)
        if question.one_line:
            text = text.lstrip().partition("\n")[0]
        replies[question] = Reply(question, text, continuation.lead, index in near_misses)
    return [replies[question] for question in questions]


def _near_misses(
    network: Network,
    questions: Sequence[Question],
    encoded: Sequence[Encoded],
    continuations: Sequence[Continuation],
) -> set[int]:
    """Only where the likeliest token's lead is small can the answer be close behind it."""
    rivals = {
        index: ((continuation.tokens[0],), tokens.answer[:1])
        for index, (question, tokens, continuation) in enumerate(
            zip(questions, encoded, continuations, strict=True)
        )
        if question.weigh_miss
        and continuation.lead < SURE_LEAD
        and continuation.tokens[0] != tokens.answer[0]
    }
    pairs = [(encoded[index].prompt, token) for index, both in rivals.items() for token in both]
    log_probs = (rated.log_probs[0] for rated in likelihoods(network, pairs))
    return {index for index in rivals if next(log_probs) - next(log_probs) < SURE_LEAD}
