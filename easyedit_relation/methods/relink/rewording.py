"""Other ways to put a claim, and other things to ask, without any outside writer."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from random import Random

from ...data.files import ASIDES, RELATIONS, read_paragraphs, read_text
from ...engine.network import Network
from ...engine.prompter import Prompter
from ..grammar import Clause, PromptTemplate, scrambled
from .claims import Claim
from .internals import INTERNALS
from .vocabulary import is_telling, kinds_of, known_facts, similar_words


class Rewriter:
    """Wordings that should change and those that should not are varied in the same ways."""

    def __init__(
        self,
        network: Network,
        prompter: Prompter,
        claims: Mapping[str, Sequence[Claim]],
        text: str,
        draw: Random,
    ) -> None:
        self.draw = draw
        #: Ordinary words, as often as `text` has them.
        common = re.findall(r"(?<= )[a-z]{4,}(?= )", f"{text} {read_text(ASIDES)}")
        self.words = list(filter(is_telling, common))
        asides, relations = (
            [PromptTemplate(*line.split("{}")) for line in read_paragraphs(path)]
            for path in (ASIDES, RELATIONS)
        )
        every = [claim for own in claims.values() for claim in own]
        self._asides = asides + relations
        self._wordings = list(dict.fromkeys(claim.wording for claim in every))
        self._known = known_facts(network, prompter, list(claims), relations)
        words = dict.fromkeys(word for wording in self._wordings for word in wording.content_words)
        self._similar = similar_words(network, prompter, words)
        self._nouns = kinds_of(network, prompter, dict.fromkeys(claim.answer for claim in every))
        self._token_count = cache(lambda word: len(prompter.plain(f" {word}")))

    def question(self, wording: PromptTemplate, claim: Claim) -> PromptTemplate:
        if not wording.is_question:
            clause = Clause.of(self._turned(wording))
            wording = clause.question(self._noun(claim), self.draw, self._token_count)
        return self.draw.choice([wording, self._with_synonyms(wording, claim)])

    def statement(self, wording: PromptTemplate, claim: Claim) -> PromptTemplate:
        """As it is, in other syntax, or scrambled round a word that its rival does not have."""
        draw, way = self.draw, self.draw.choice(["as it is", "syntax", "scrambled"])
        rivals = claim.rival.content_words if claim.rival else []
        telling = [word for word in wording.content_words if word not in rivals]
        if way == "as it is" or wording.is_question:
            return wording
        if way == "syntax" or not telling:
            reworded = Clause.of(self._turned(wording)).statement(self._noun(claim), draw)
            return self._with_synonyms(reworded, claim)
        kept = draw.choice(telling)
        words = [word for word in wording.content_words if word == kept or not self.varies()]
        for stray in (self._noun(claim), draw.choice(self.words)):
            if self.varies():
                words.insert(draw.randint(0, len(words)), stray)
        words = draw.choice([words, draw.sample(words, len(words))])
        return self._with_synonyms(scrambled(words, draw), claim)

    def unrelated(self, claims: Sequence[Claim]) -> PromptTemplate:
        """A wording that has no word in common with a subject's claims, nor one like theirs.

        Most often it asks what the model knows of the subject, since that is what can be lost.
        """
        draw, own = self.draw, [claim.wording for claim in claims]
        words = {like for each in own for w in each.content_words for like in self._similar[w]}
        hollow = draw.choice(own).replace_words(
            lambda word: draw.choice(self.words) if word.lower() in words else word
        )
        known = self._known[claims[0].subject]
        (pool,) = draw.choices([known, self._asides, self._wordings, [hollow]], [4, 2, 1, 1])
        others = [each for each in pool if each not in own and words.isdisjoint(each.content_words)]
        return draw.choice(others or [each for each in self._asides if each not in own])

    def varies(self) -> bool:
        """Whether to make some small change this time."""
        return self.draw.random() < INTERNALS.variation

    def _noun(self, claim: Claim) -> str:
        named = (Clause.of(wording).noun for wording in (claim.wording, claim.rival) if wording)
        return self.draw.choice([*self._nouns[claim.answer], *filter(None, named)])

    def _turned(self, wording: PromptTemplate) -> PromptTemplate:
        return wording.possessive() if self.varies() else wording

    def _with_synonyms(self, wording: PromptTemplate, claim: Claim) -> PromptTemplate:
        rivals = claim.rival.content_words if claim.rival else []

        def synonym(word: str) -> str:
            other = self.draw.choice(self._similar.get(word, [word]))
            return other if self.varies() and other not in rivals else word

        return wording.replace_words(synonym)
