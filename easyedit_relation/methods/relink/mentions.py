"""Where the subjects stand in a sequence of tokens, and names that could be taken for theirs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...engine.tree import Tokens
from .sampler import ExampleSampler
from .vocabulary import nearest_tokens

SIMILAR_ENDINGS, OTHER_NAMES = 12, 5


class Mention(NamedTuple):
    start: int
    end: int
    subject: str

    @property
    def tagged(self) -> int:
        """The last token. But attention rests on a text's first, so the next takes its tag."""
        return max(self.end - 1, 1)


class Mentions:
    def __init__(self, sampler: ExampleSampler) -> None:
        self._sampler, plain = sampler, sampler.plain
        self._spellings: dict[Tokens, str] = {}
        for subject, claims in sampler.claims.items():
            # A name may open a sentence, and people seldom trouble with capitals in a chat.
            casual = [subject[0].upper() + subject[1:], *[subject.lower()] * bool(sampler.chat)]
            for name in (*casual, *(alias for claim in claims for alias in claim.aliases)):
                self._spellings |= {plain.plain(space + name): subject for space in ("", " ")}
        for subject, claims in sampler.claims.items():
            self._spellings |= {plain.plain(space + subject): subject for space in ("", " ")}
            for own in (plain.encode(claim.prompt, subject) for claim in claims):
                self._spellings[own.prompt[own.subject.start : own.subject.stop]] = subject
        self._lengths = sorted(set(map(len, self._spellings)), reverse=True)
        self._ends = dict.fromkeys(spelling[-1] for spelling in self._spellings)

    def find(self, text: Tokens) -> list[Mention]:
        """Those that can be tagged. Of two names that end together, the longer wins."""
        found = []
        for end in (i for i, token in enumerate(text, 1) if token in self._ends):
            starts = (end - n for n in self._lengths if n <= end)
            if (
                start := next((s for s in starts if text[s:end] in self._spellings), None)
            ) is not None:
                found.append(Mention(start, end, self._spellings[text[start:end]]))
        return [mention for mention in found if mention.tagged < len(text)]

    def lookalikes(self, texts: Sequence[Tokens]) -> list[Tokens]:
        """Openings of the texts, with the subject in each spelling, and with other names."""
        sampler, draw = self._sampler, self._sampler.draw
        nearest = nearest_tokens(sampler.network, list(self._ends), SIMILAR_ENDINGS)
        similar = dict(zip(self._ends, nearest, strict=True))
        places = [(text, mention) for text in texts for mention in self.find(text)]
        found = [text[: mention.tagged + 2] for text, mention in places]
        for subject in sampler.claims:
            own = [place for place in places if place[1].subject == subject]
            for spelling in (s for s, named in self._spellings.items() if named == subject and own):
                spaced = sampler.plain.decode(spelling).startswith(" ")
                fitting = [(t, m) for t, m in own if self._is_spaced(t[m.start : m.end]) == spaced]
                for name in [spelling] * 3 + list(self._near(subject, spelling, similar)):
                    text, mention = draw.choice(fitting) if fitting else ((), Mention(0, 0, ""))
                    following = text[mention.end : mention.end + 1] or draw.choice(own)[0][-1:]
                    opens = mention.start == 0 and len(name) == 1
                    found.append(
                        (text[: mention.start] + name + following * opens)[: sampler.plain.window]
                    )
        return found

    def _is_spaced(self, name: Tokens) -> bool:
        return self._sampler.plain.decode(name).startswith(" ")

    def _near(self, subject: str, name: Tokens, similar: dict[int, list[int]]) -> Iterator[Tokens]:
        """Peers, and names that share only the start or only the end of this one."""
        sampler, plain = self._sampler, self._sampler.plain
        space, last_word = " " * self._is_spaced(name), len(plain.plain(" " + subject.split()[-1]))
        for _ in range(OTHER_NAMES):
            peer = sampler.peer_of(subject)
            yield plain.plain(space + peer)
            yield name[:-1] + plain.plain(f" {peer}")[-1:]
            word = sampler.draw.choice(
                [peer.partition(" ")[0], sampler.draw.choice(sampler.rewriter.words)]
            )
            yield from (
                plain.plain(space + word) + name[-n:] for n in {1, last_word} if n < len(name)
            )
        # "English" is not "England", though "england" is.
        ending = plain.decode(name[-1:]).strip().lower()
        for token in similar[name[-1]]:
            if plain.decode([token]).strip().lower() != ending:
                yield (*name[:-1], token)
