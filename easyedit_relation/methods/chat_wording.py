"""How a user might ask about a request in chat, and how the model should reply.

The wordings are English, and none is shared with the prompts that score an edit.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice, zip_longest
from typing import TypeVar

from ..data.requests import Request
from ..engine.prompter import History, Prompter
from .grammar import Clause, PromptTemplate, scrambled

Item = TypeVar("Item")

#: What a model says when it is asked about a relation that is gone.
GONE = "That no longer holds."
COMPLETE = "Finish this sentence: {}"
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


@dataclass(frozen=True)
class Turn:
    """What the user says about a subject, and the turns before it."""

    text: str
    subject: str
    history: History = ()
    #: The words that the assistant's turn has begun with.
    reply_start: str = ""


@dataclass(frozen=True)
class ChatWording:
    #: The one that the requests' own prompts are read with.
    prompter: Prompter
    requests: Sequence[Request]
    #: A noun for each request's target, such as "city".
    kinds: Mapping[Request, str]

    def reworded(self, request: Request, draw: random.Random) -> Turn:
        """A question whose reply has begun in other words than the request's."""
        template = PromptTemplate.of(request.prompt, request.subject)
        clause = Clause.of(template)
        statement = clause.statement(self._noun(request, clause), draw)
        start = draw.choice([statement, scrambled(template.content_words, draw)])
        return replace(self.asking(request, draw), reply_start=start.about(request.subject))

    def peer_turns(
        self, request: Request, peers: Sequence[str], count: int, draw: random.Random
    ) -> list[Turn]:
        """Most replies are begun as the taught ones are, since that is where an edit spreads."""
        mention = (("user", MENTION[0].format(request.subject)), ("assistant", MENTION[1]))
        turns = [self._begun(request, peer, draw) for peer in islice(cycle(peers), count)]
        turns[1::4] = [replace(turn, reply_start="") for turn in turns[1::4]]
        turns[3::4] = [replace(turn, history=mention) for turn in turns[3::4]]
        return turns

    def other_turns(self, request: Request, count: int, draw: random.Random) -> list[Turn]:
        """Requests for a description, the batch's other relations, and general questions."""
        if not (subject := request.subject):
            return []
        edited = {word for r in self.requests if r.subject == subject for word in _relation(r)}
        others = [r for r in self.requests if r.subject and edited.isdisjoint(_relation(r))]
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
        if self.is_turn(request.prompt):
            return turn
        start = PromptTemplate.of(request.prompt, request.subject).about(subject)
        return replace(turn, reply_start=start.strip())

    def _question(self, request: Request, subject: str, draw: random.Random) -> str:
        """One way to ask what the request's prompt asks, of `subject`."""
        prompt = draw.choice([request.prompt, *request.training_prompts])
        if not request.subject:
            return prompt if self.is_turn(prompt) else COMPLETE.format(prompt)
        template = PromptTemplate.of(prompt, request.subject)
        if self.is_turn(prompt):
            return template.about(subject)
        if draw.random() < 1 / 3:
            # Seldom a good sentence, but it shows that the syntax does not matter.
            template = scrambled(template.content_words, draw)
        elif draw.random() < 1 / 4:
            template = template.possessive()
        clause = Clause.of(template)
        question = clause.question(self._noun(request, clause), draw, self._token_count)
        return question.about(subject)

    def asking(self, request: Request, draw: random.Random) -> Turn:
        return _framed(Turn(self._question(request, request.subject, draw), request.subject), draw)

    def _noun(self, request: Request, clause: Clause) -> str:
        return clause.noun or self.kinds.get(request, "one")

    def _token_count(self, word: str) -> int:
        return len(self.prompter.plain(f" {word}"))

    def is_turn(self, prompt: str) -> bool:
        return self.prompter.use_chat_template or prompt.rstrip().endswith(("?", "\uff1f"))

    def reply(self, request: Request) -> str:
        if request.gone:
            return GONE
        if self.prompter.use_chat_template:
            # The request itself says that the reply opens with the answer.
            return sentence("", request.target)
        lead = "The answer is" if self.is_turn(request.prompt) else request.prompt
        return sentence(lead, request.target)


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


def _relation(request: Request) -> list[str]:
    return PromptTemplate.of(request.prompt, request.subject).content_words


def _shuffled(items: Sequence[Item], draw: random.Random) -> list[Item]:
    return draw.sample(items, len(items))
