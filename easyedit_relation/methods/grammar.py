"""Prompts without their subject, and the little English grammar that rewords them."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass

from ..data.text import find_subject

#: A private-use character, which holds the subject's place while a template is taken apart.
_SUBJECT = "\ue001"


def _words(text: str) -> list[str]:
    return text.split()


_AUXILIARIES = _words("is was are were will can could would should may might must")
_PREPOSITIONS = _words("in at to from by for of on with about as")
_ADVERBS = _words("now once still also often always never later first last currently recently")
_IRREGULAR = dict(
    pair.split(":")
    for pair in _words(
        "has:have had:have won:win sold:sell bought:buy wrote:write left:leave made:make took:take "
        "gave:give got:get built:build spent:spend grew:grow went:go held:hold ran:run led:lead "
        "lost:lose met:meet paid:pay sent:send began:begin became:become taught:teach kept:keep"
    )
)
_SMALL_WORDS = _words(
    "the a an which who what where when how that this and it its his her their s "
    "has had have be been do does did"
)
FUNCTION_WORDS = frozenset([*_AUXILIARIES, *_PREPOSITIONS, *_ADVERBS, *_SMALL_WORDS])


@dataclass(frozen=True)
class PromptTemplate:
    """What a prompt has before and after its subject."""

    before: str
    after: str

    @classmethod
    def of(cls, prompt: str, subject: str) -> "PromptTemplate":
        start, end = find_subject(prompt, subject)
        return cls(prompt[:start], prompt[end:])

    def about(self, subject: str) -> str:
        return self.before + subject + self.after

    @property
    def is_question(self) -> bool:
        return self.after.rstrip().endswith(("?", "\N{FULLWIDTH QUESTION MARK}"))

    @property
    def content_words(self) -> list[str]:
        words = re.findall(r"\w+", f"{self.before} {self.after}".lower())
        return [word for word in words if word not in FUNCTION_WORDS]

    def replace_words(self, replacement: Callable[[str], str]) -> "PromptTemplate":
        parts = (self.before, self.after)
        return PromptTemplate(*(re.sub(r"\w+", lambda m: replacement(m[0]), p) for p in parts))

    def possessive(self) -> "PromptTemplate":
        """Rewrite "The capital of X is" as "X's capital is"."""
        if owned := re.fullmatch(r"(.*)\b[Tt]he ([\w ]+) of ", self.before):
            return PromptTemplate(owned[1], f"'s {owned[2]}{self.after}")
        return self

    def about_pronoun(self, draw: random.Random) -> str:
        own = self.possessive()
        before = re.sub(r"\b[Tt]he $", "", own.before)
        if own.after.startswith("'s "):
            return _capitalised(before + draw.choice(["his", "her", "its", "its"]) + own.after[2:])
        return _capitalised(before + draw.choice(["he", "she", "it", "it"]) + own.after)


@dataclass(frozen=True)
class Clause:
    """A statement that stops before its answer: "In 2020, | X | now | plays | for | the"."""

    lead: str
    noun_phrase: str
    adverbs: str
    verb: str
    rest: list[str]
    article: str
    #: The kind of answer, where the statement ends as "in the city of" does.
    noun: str

    @classmethod
    def of(cls, template: PromptTemplate) -> "Clause":
        lead, comma, before = template.before.rpartition(", ")
        ending = re.search(r"(?: the (\w+) of| (the|an?))?[:\s]*$", template.after)
        assert ending
        attached, *words = template.after[: ending.start()].split(" ")
        auxiliaries = (i for i, word in enumerate(words) if word in _AUXILIARIES)
        others = (i for i, word in enumerate(words) if not _is_adverb(word))
        verb = next(auxiliaries, next(others, len(words)))
        start = verb
        while start and _is_adverb(words[start - 1]):
            start -= 1
        before = re.sub(r"^(The|An?) ", lambda article: article[0].lower(), before)
        return cls(
            lead + comma,
            " ".join([before + _SUBJECT + attached, *words[:start]]),
            " ".join(words[start:verb]),
            "".join(words[verb : verb + 1]) or "is",
            words[verb + 1 :],
            ending[2] or "",
            ending[1] or "",
        )

    def question(
        self, noun: str, draw: random.Random, token_count: Callable[[str], int]
    ) -> PromptTemplate:
        """`noun` is the kind of answer, such as "city"."""
        asking, rest = (
            draw.choice(["what", f"which {noun}", f"which {noun}", f"what {noun}"]),
            self.rest,
        )
        if rest and rest[-1] in _PREPOSITIONS:
            options = [(asking, rest), (asking, rest), (f"{rest[-1]} which {noun}", rest[:-1])]
            options += [("where", rest[:-1])] * (rest[-1] in ("in", "at"))
            options += [("who", rest)] * (rest[-1] in ("by", "for", "to", "with"))
            asking, rest = draw.choice(options)
        elif not rest and self.verb in _AUXILIARIES:
            asking = draw.choice([asking, "what", "what", "who"])
        auxiliary, verb = (self.verb, "") if self.verb in _AUXILIARIES else self._do(token_count)
        adverbs = draw.choice([self.adverbs, ""])
        ending = draw.choice(["?"] * 6 + [" now?", " these days?", " today?", ""])
        words = [self.lead + asking, auxiliary, self.noun_phrase, adverbs, verb, *rest]
        return _template(" ".join(words).rstrip() + ending)

    def statement(self, noun: str, draw: random.Random) -> PromptTemplate:
        """The same in other syntax."""
        said = [self.noun_phrase, draw.choice([self.adverbs, ""]), self.verb, *self.rest]
        copula = f"{draw.choice(['is', 'is', 'was'])} {self.article}"
        if not self.rest and self.verb in _AUXILIARIES:
            options = [
                ["the", noun, "that", self.verb, self.noun_phrase, copula],
                [*said, draw.choice(["called", "now", "in fact", f"the {noun} of"])],
            ]
        else:
            options = [
                ["the", noun, draw.choice(["that", "which", ""]), *said, copula],
                ["what", *said, copula],
                [*said, "the", noun, draw.choice(["of", "called"])],
            ]
            if self.rest and self.rest[-1] in _PREPOSITIONS:
                link = draw.choice(["where", f"{self.rest[-1]} which"])
                options.append(["the", noun, link, *said[:-1], copula])
        return _template(self.lead + " ".join(draw.choice(options)))

    def _do(self, token_count: Callable[[str], int]) -> tuple[str, str]:
        """Split "plays" into "does" and "play". The true stem is the one with fewest tokens."""
        verb = self.verb
        stems = [verb[:-1], verb[:-2], verb[:-3] + "y", verb[:-3]]
        stem = min(stems, key=token_count) if verb.endswith(("s", "ed")) else verb
        return "does" if verb.endswith("s") else "did", _IRREGULAR.get(verb, stem)


def scrambled(words: list[str], draw: random.Random) -> PromptTemplate:
    """Some of the words in a phrase that leads to the subject, and the rest after it.

    These are seldom good sentences, and need not be: they show that the syntax does not matter.
    """
    cut = draw.choice([0, len(words), draw.randint(0, len(words))])
    joint = draw.choice(_words("of of of by for that where in"))
    before = ["the", *words[:cut], joint] if cut else []
    copula = [draw.choice(["is", "was"])]
    link = [draw.choice(_PREPOSITIONS)]
    ending = draw.choice([copula, copula + link] + [link, link] * (cut < len(words)))
    return _template(" ".join([*before, _SUBJECT, *words[cut:], *ending]))


def _is_adverb(word: str) -> bool:
    return word in _ADVERBS or word.endswith("ly")


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _template(text: str) -> PromptTemplate:
    before, _, after = _capitalised(" ".join(text.split())).partition(_SUBJECT)
    return PromptTemplate(before, after)
