"""Conversations for an edit to a chat model: those that teach it, and those that it must spare."""

import random
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain

from ..data.errors import InputError
from ..data.requests import Request
from ..engine.answers import Question, ask
from ..engine.generation import generate
from ..engine.network import Network
from ..engine.peers import peers_of
from ..engine.prompter import Encoded, Prompter
from ..engine.sampling import sample_passages
from ..engine.tree import Tokens
from .chat_wording import COMPLETE, ChatWording, Turn, sentence
from .grammar import FUNCTION_WORDS, PromptTemplate

PEERS, PEER_COUNT = "like {} or", 24
#: The model names the kind of an answer by going on with this list.
KINDS = (
    'Category of "Oslo": city\nCategory of "Jane Austen": person\n'
    'Category of "violin": instrument\nCategory of "{}":'
)
#: So many tokens of the model's own reply are kept as they are, and so many show a short answer.
REPLY_TOKENS, ANSWER_TOKENS = 14, 4
PASSAGE_TOKENS = 32

_MARKER = "\ue000"


class Conversations:
    """Made for one batch, from its requests and from what the model says before it.

    `prompter` is the one that the requests' own prompts are read with.
    """

    def __init__(
        self, network: Network, prompter: Prompter, requests: Sequence[Request], seed: int
    ) -> None:
        self._network, self._requests, self._seed = network, requests, seed
        self._own = prompter
        self._plain = Prompter(prompter.tokenizer, prompter.window)
        self._chat = Prompter(prompter.tokenizer, prompter.window, use_chat_template=True)
        self._subjects = list(dict.fromkeys(r.subject for r in requests if r.subject))
        self._wording = ChatWording(prompter, requests, self._kinds())

    def teaching(self, request: Request, count: int) -> list[Encoded]:
        """Up to `count` questions, each answered in a sentence that ends the turn."""
        draw = self._draw("teaching", request)
        turns = [self._wording.asking(request, draw) for _ in range(count)]
        return self._answered(turns, self._wording.reply(request))

    def reworded(self, request: Request, count: int) -> list[Encoded]:
        """Up to `count` questions whose reply has begun in other words, and lacks only the answer.

        Those words are not to be learnt, so they need not be good English.
        """
        if not request.subject or self._wording.is_turn(request.prompt) or request.gone:
            return []
        draw = self._draw("reworded", request)
        turns = [self._wording.reworded(request, draw) for _ in range(count)]
        return self._answered(turns, sentence("", request.target))

    def about_peers(self, count: int) -> dict[Request, list[Encoded]]:
        """Each request's question about other subjects, with the model's own replies."""
        turns = {
            r: self._wording.peer_turns(
                r, self._peers.get(r.subject, []), count, self._draw("peers", r)
            )
            for r in self._requests
        }
        return self._with_own_replies(turns)

    def prompts_about_peers(self, request: Request) -> list[Encoded]:
        """The request's own prompt about each peer, up to where the answer would start."""
        prompts = []
        for name in self._peers.get(request.subject, []):
            with suppress(InputError):
                prompt = PromptTemplate.of(request.prompt, request.subject).about(name)
                encoded = self._own.encode(prompt, name, request.target)
                prompts.append(replace(encoded, answer=encoded.answer[:1]))
        return prompts

    def about_subjects(self, count: int) -> dict[Request, list[Encoded]]:
        """Other questions about each request's subject, with the model's own replies.

        A reply is cut where it comes to an answer that the batch changes.
        """
        turns = {
            r: self._wording.other_turns(r, count, self._draw("subject", r)) for r in self._requests
        }
        return {
            request: [
                replace(encoded, answer=kept)
                for encoded in exchanges
                if (kept := self._before(encoded.answer, self._changing[request.subject]))
            ]
            for request, exchanges in self._with_own_replies(turns).items()
        }

    def running_text(self, count: int) -> list[Encoded]:
        """Passages that the model writes, outside any conversation."""
        texts = sample_passages(self._network, self._plain, count, PASSAGE_TOKENS)
        pieces = (self._plain.passages("", text, PASSAGE_TOKENS)[:1] for text in texts)
        return [Encoded(start, rest, range(0)) for start, rest in chain(*pieces)]

    def without_subjects(self, exchanges: Iterable[Encoded]) -> list[Tokens]:
        """The tokens of those exchanges that name none of the batch's subjects."""
        decode = self._chat.tokenizer.decode
        texts = {tokens: decode(tokens) for tokens in (e.prompt + e.answer for e in exchanges)}
        return [t for t, text in texts.items() if not any(s in text for s in self._subjects)]

    def _answered(self, turns: Sequence[Turn], reply: str) -> list[Encoded]:
        return [
            replace(encoded, answer=encoded.answer + self._end_of_turn)
            for turn in turns
            if (encoded := self._encode(turn, reply, len(self._end_of_turn)))
        ]

    def _with_own_replies(self, turns: dict[Request, list[Turn]]) -> dict[Request, list[Encoded]]:
        """The words that a reply was begun with count as part of it."""
        asked = [
            (request, encoded)
            for request, own in turns.items()
            for turn in own
            if (
                encoded := self._encode(
                    replace(turn, reply_start=""), turn.reply_start, REPLY_TOKENS
                )
            )
        ]
        replies = generate(
            self._network,
            [encoded.prompt + encoded.answer for _, encoded in asked],
            [ANSWER_TOKENS if encoded.answer else REPLY_TOKENS for _, encoded in asked],
            lambda _, tokens: tokens[-1] in self._chat.special_tokens,
        )
        exchanges: dict[Request, list[Encoded]] = {request: [] for request in turns}
        for (request, encoded), reply in zip(asked, replies, strict=True):
            exchanges[request].append(replace(encoded, answer=(*encoded.answer, *reply.tokens)))
        return exchanges

    def _encode(self, turn: Turn, reply: str, spare: int) -> Encoded | None:
        """Nothing, if the window or the template has no place for the conversation."""
        with suppress(InputError):
            return self._chat.encode(
                turn.text, turn.subject, reply, "", spare, turn.history, turn.reply_start
            )
        return None

    def _before(self, reply: Tokens, words: set[str]) -> Tokens:
        """The reply up to the first of the words."""
        found = (m for m in re.finditer(r"\w+", self._chat.decode(reply)) if m[0].lower() in words)
        if not (first := next(found, None)):
            return reply
        ends = (len(self._chat.decode(reply[: n + 1])) for n in range(len(reply)))
        return reply[: sum(end <= first.start() for end in ends)]

    @cached_property
    def _peers(self) -> dict[str, list[str]]:
        return peers_of(self._network, self._plain, self._subjects, PEERS, PEER_COUNT)

    @cached_property
    def _changing(self) -> dict[str, set[str]]:
        """For each subject, the words of the answers that the model now gives to its prompts."""
        questions = {
            request: _short(request.prompt)
            if self._wording.is_turn(request.prompt)
            else _short(COMPLETE.format(request.prompt), reply_start=request.prompt.rstrip())
            for request in self._requests
        }
        words: dict[str, set[str]] = {request.subject: set() for request in self._requests}
        for request, answer in self._answers(self._chat, questions).items():
            words[request.subject] |= _words(answer) - _words(request.prompt) - FUNCTION_WORDS
        return words

    def _kinds(self) -> dict[Request, str]:
        questions = {request: _short(KINDS.format(request.target)) for request in self._requests}
        return {
            request: noun[0]
            for request, answer in self._answers(self._plain, questions).items()
            if (noun := re.search(r"[a-z]+", answer.lower()))
        }

    @cached_property
    def _end_of_turn(self) -> Tokens:
        """The first control token that the template puts after the assistant's words."""
        tokenizer = self._chat.tokenizer
        turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": _MARKER}]
        after = tokenizer.apply_chat_template(turns, tokenize=False).rpartition(_MARKER)[2]
        tokens = tokenizer(after, add_special_tokens=False).input_ids
        return tuple(token for token in tokens if token in self._chat.special_tokens)[:1]

    def _answers(
        self, prompter: Prompter, questions: dict[Request, Question]
    ) -> dict[Request, str]:
        """The replies to those of the questions that can be put."""
        askable = {}
        for request, question in questions.items():
            with suppress(InputError):
                question.encoded(prompter)
                askable[request] = question
        replies = ask(self._network, prompter, list(askable.values()))
        return {request: reply.text for request, reply in zip(askable, replies, strict=True)}

    def _draw(self, purpose: str, request: Request) -> random.Random:
        return random.Random(f"{self._seed} {purpose} {request.prompt}")


def _short(prompt: str, reply_start: str = "") -> Question:
    return Question(prompt, "?", ANSWER_TOKENS, reply_start=reply_start, one_line=True)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
