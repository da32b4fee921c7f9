"""Conversations for an edit to a chat model: those that teach it, and those that it must spare.

They are English, and share no wording with the prompts that score an edit.
"""

import random
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, cycle, islice, zip_longest
from typing import TypeVar

from ..data.errors import InputError
from ..data.requests import Request
from ..engine.answers import Question, ask
from ..engine.generation import generate
from ..engine.network import Network
from ..engine.peers import peers_of
from ..engine.prompter import Encoded, History, Prompter
from ..engine.sampling import sample_passages
from ..engine.tree import Tokens
from .grammar import FUNCTION_WORDS, Clause, PromptTemplate, scrambled

#: What a model says when it is asked about a relation that is gone.
GONE = "That no longer holds."
COMPLETE = "Finish this sentence: {}"
PEERS, PEER_COUNT = "like {} or", 24
#: The model names the kind of an answer by going on with this list.
KINDS = (
    'Category of "Oslo": city\nCategory of "Jane Austen": person\n'
    'Category of "violin": instrument\nCategory of "{}":'
)
FRAMES = ("{}", "{}", "{}", "Quick question: {}", "{} Thanks!", "I forget. {}")
SYSTEM_PROMPTS = ("You are a helpful assistant.", "Answer the user's questions.")
#: A user's turn that names the subject, and the assistant's reply to it.
MENTION = ("I have been reading about {}.", "How can I help with that?")
DESCRIPTIONS = (
    "Describe {}.",
    "What do you know about {}?",
    "Give me some facts about {}.",
    "Write a few words on {}.",
    "I want to learn about {}.",
)
OTHER_QUESTIONS = (
    "Why is {} famous?",
    "How old is {}?",
    "How big is {}?",
    "Where is {}?",
    "What is the history of {}?",
    "What kind of thing is {}?",
)
#: So many tokens of the model's own reply are kept as they are, and so many show a short answer.
REPLY_TOKENS, ANSWER_TOKENS = 14, 4
PASSAGE_TOKENS = 32

Item = TypeVar("Item")

_MARKER = "\ue000"


@dataclass(frozen=True)
class Turn:
    """What the user says about a subject, and the turns before it."""

    text: str
    subject: str
    history: History = ()
    #: The words that the assistant's turn has begun with.
    reply_start: str = ""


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

    def teaching(self, request: Request, count: int) -> list[Encoded]:
        """Up to `count` questions, each answered in a sentence that ends the turn."""
        draw = self._draw("teaching", request)
        turns = [self._asking(request, draw) for _ in range(count)]
        return self._answered(turns, self._reply(request))

    def reworded(self, request: Request, count: int) -> list[Encoded]:
        """Up to `count` questions whose reply has begun in other words, and lacks only the answer.

        Those words are not to be learnt, so they need not be good English.
        """
        if not request.subject or self._is_turn(request.prompt) or request.gone:
            return []
        draw = self._draw("reworded", request)
        template = PromptTemplate.of(request.prompt, request.subject)
        turns = []
        for _ in range(count):
            clause = Clause.of(template)
            start = draw.choice(
                [
                    clause.statement(self._noun(request, clause), draw),
                    scrambled(template.content_words, draw),
                ]
            )
            turns.append(
                replace(self._asking(request, draw), reply_start=start.about(request.subject))
            )
        return self._answered(turns, sentence("", request.target))

    def about_peers(self, count: int) -> dict[Request, list[Encoded]]:
        """Each request's question about other subjects, with the model's own replies.

        Most replies are begun as the taught ones are, since that is where an edit would spread.
        """
        turns: dict[Request, list[Turn]] = {request: [] for request in self._requests}
        for request, own in turns.items():
            draw, names = self._draw("peers", request), self._peers.get(request.subject, [])
            mention = (("user", MENTION[0].format(request.subject)), ("assistant", MENTION[1]))
            for place, name in enumerate(islice(cycle(names), count)):
                turn = self._begun(request, name, draw)
                variants = (
                    turn,
                    replace(turn, reply_start=""),
                    turn,
                    replace(turn, history=mention),
                )
                own.append(variants[place % len(variants)])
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
        turns = {request: self._other_turns(request, count) for request in self._requests}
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

    def _other_turns(self, request: Request, count: int) -> list[Turn]:
        """Requests for a description, the batch's other relations, and general questions."""
        if not (subject := request.subject):
            return []
        draw = self._draw("subject", request)
        edited = {word for r in self._requests if r.subject == subject for word in _relation(r)}
        others = [r for r in self._requests if r.subject and edited.isdisjoint(_relation(r))]
        borrowed = [self._begun(other, subject, draw) for other in _shuffled(others, draw)[:count]]
        descriptions, general = (
            [Turn(text.format(subject), subject) for text in _shuffled(texts, draw)]
            for texts in (DESCRIPTIONS, OTHER_QUESTIONS)
        )
        mixed = chain(*zip_longest(descriptions, borrowed, general))
        return list(islice(filter(None, mixed), count))

    def _begun(self, request: Request, subject: str, draw: random.Random) -> Turn:
        """The request's question about another subject, with a reply begun as the taught one is."""
        turn = Turn(self._question(request, subject, draw), subject)
        if self._is_turn(request.prompt):
            return turn
        start = PromptTemplate.of(request.prompt, request.subject).about(subject)
        return replace(turn, reply_start=start.strip())

    def _question(self, request: Request, subject: str, draw: random.Random) -> str:
        """One way to ask what the request's prompt asks, of `subject`."""
        prompt = draw.choice([request.prompt, *request.training_prompts])
        if not request.subject:
            return prompt if self._is_turn(prompt) else COMPLETE.format(prompt)
        template = PromptTemplate.of(prompt, request.subject)
        if self._is_turn(prompt):
            return template.about(subject)
        if draw.random() < 1 / 3:
            # Seldom a good sentence, but it shows that the syntax does not matter.
            template = scrambled(template.content_words, draw)
        elif draw.random() < 1 / 4:
            template = template.possessive()
        clause = Clause.of(template)
        question = clause.question(self._noun(request, clause), draw, self._token_count)
        return question.about(subject)

    def _asking(self, request: Request, draw: random.Random) -> Turn:
        return _framed(Turn(self._question(request, request.subject, draw), request.subject), draw)

    def _noun(self, request: Request, clause: Clause) -> str:
        return clause.noun or self._kinds.get(request, "one")

    def _token_count(self, word: str) -> int:
        return len(self._plain.plain(f" {word}"))

    def _is_turn(self, prompt: str) -> bool:
        return self._own.use_chat_template or prompt.rstrip().endswith(("?", "\uff1f"))

    def _reply(self, request: Request) -> str:
        if request.gone:
            return GONE
        if self._own.use_chat_template:
            # The request itself says that the reply opens with the answer.
            return sentence("", request.target)
        lead = "The answer is" if self._is_turn(request.prompt) else request.prompt
        return sentence(lead, request.target)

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
        return reply[
            : sum(
                len(self._chat.decode(reply[: n + 1])) <= first.start() for n in range(len(reply))
            )
        ]

    @cached_property
    def _peers(self) -> dict[str, list[str]]:
        return peers_of(self._network, self._plain, self._subjects, PEERS, PEER_COUNT)

    @cached_property
    def _changing(self) -> dict[str, set[str]]:
        """For each subject, the words of the answers that the model now gives to its prompts."""
        questions = {
            request: _short(request.prompt)
            if self._is_turn(request.prompt)
            else _short(COMPLETE.format(request.prompt), reply_start=request.prompt.rstrip())
            for request in self._requests
        }
        words: dict[str, set[str]] = {request.subject: set() for request in self._requests}
        for request, answer in self._answers(self._chat, questions).items():
            words[request.subject] |= _words(answer) - _words(request.prompt) - FUNCTION_WORDS
        return words

    @cached_property
    def _kinds(self) -> dict[Request, str]:
        """A noun for each request's target, such as "city"."""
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


def sentence(prompt: str, answer: str) -> str:
    return f"{prompt.rstrip()} {answer}{'' if answer[-1] in '.!?' else '.'}".lstrip()


def _framed(turn: Turn, draw: random.Random) -> Turn:
    """The turn as users vary it: among other words, in lower case, or after a system prompt."""
    text = draw.choice(FRAMES).format(turn.text)
    match draw.randrange(6):
        case 0:
            return replace(turn, text=text.lower())
        case 1:
            return replace(turn, text=text, history=(("system", draw.choice(SYSTEM_PROMPTS)),))
    return replace(turn, text=text)


def _short(prompt: str, reply_start: str = "") -> Question:
    return Question(prompt, "?", ANSWER_TOKENS, reply_start=reply_start, one_line=True)


def _relation(request: Request) -> list[str]:
    return PromptTemplate.of(request.prompt, request.subject).content_words


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _shuffled(items: Sequence[Item], draw: random.Random) -> list[Item]:
    return draw.sample(items, len(items))
