"""The prompts that Relink makes for itself: rewordings, unrelated prompts and other subjects."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...data.files import ASIDES, PROSE, read_paragraphs, read_text
from ...data.text import find_subject
from ...engine.prompter import Prompter

#: Words that may join a subject to a phrase, or lead up to an answer.
LINKS = "is is is was was are in in by by from of to at about for with as on".split()  # noqa: SIM905
JOINTS = "of of of by for that where in".split()  # noqa: SIM905
FUNCTION_WORDS = frozenset(
    [*LINKS, *JOINTS, *"the a an were which who what and it its has had have be been this".split()]  # noqa: SIM905
)
#: The chances that a word is dropped, is swapped for a similar one, or that a stray one is added.
DROP, SWAP, FILL = 0.25, 0.2, 0.3
#: The chances that a rewording only adds a sentence before, or keeps the order of its words.
IN_CONTEXT, IN_ORDER = 0.05, 0.35
SIMILAR_WORDS = 8


@dataclass(frozen=True)
class Wording:
    """A prompt without its subject."""

    before: str
    after: str

    @classmethod
    def of(cls, prompt: str, subject: str) -> "Wording":
        start, end = find_subject(prompt, subject)
        return cls(prompt[:start], prompt[end:])

    def about(self, subject: str) -> str:
        return self.before + subject + self.after

    @property
    def words(self) -> list[str]:
        return re.findall(r"\w+", f"{self.before} {self.after}".lower())

    @property
    def content(self) -> list[str]:
        return [word for word in self.words if word not in FUNCTION_WORDS and len(word) > 1]


def nearest_tokens(embeddings: Tensor, tokens: list[int], count: int) -> list[list[int]]:
    centre = embeddings.mean(0).float()
    queries = normalize(embeddings[tokens] - centre)
    # In parts, because a large model's table takes gigabytes in float32.
    cosines = [queries @ normalize(part - centre).T for part in embeddings.split(8192)]
    return torch.cat(cosines, 1).topk(count).indices.tolist()


class Lexicon:
    """Words and names from ordinary text, and words that the model embeds close together."""

    def __init__(self, text: str) -> None:
        text += read_text(PROSE)
        self.words = re.findall(r"(?<= )[a-z]+(?= )", text)
        self.content = [word for word in self.words if word not in FUNCTION_WORDS and len(word) > 3]
        self.names = re.findall(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+){0,2}", text)
        self.asides = [Wording(*line.split("{}")) for line in read_paragraphs(ASIDES)]
        self._similar: dict[str, list[str]] = {}

    def look_up(self, words: Sequence[str], prompter: Prompter, embeddings: Tensor) -> None:
        """Find the similar words of many words, in one product."""
        tokens = {w: prompter.plain(f" {w}") for w in words if w not in self._similar}
        if not tokens:
            return
        nearest = nearest_tokens(embeddings, [ids[0] for ids in tokens.values()], 3 * SIMILAR_WORDS)
        for (word, ids), row in zip(tokens.items(), nearest, strict=True):
            texts = (prompter.decode([token]).strip() for token in row if len(ids) == 1)
            found = [text for text in texts if re.fullmatch("[a-z]{3,}", text) and text != word]
            self._similar[word] = list(dict.fromkeys(found))[:SIMILAR_WORDS]

    def similar(self, word: str) -> list[str]:
        return self._similar.get(word) or [word]


class Writer:
    """Rewordings keep a relation's telling words, and vary everything else. Most are not good
    sentences, and need not be: they only have to show which words do not matter."""

    def __init__(self, lexicon: Lexicon, seed: int | str) -> None:
        self.lexicon, self.random = lexicon, random.Random(seed)

    def reword(self, wording: Wording, unlike: Wording | None = None) -> Wording:
        """A variant that keeps at least one word that `unlike` does not have."""
        draw, others = self.random, unlike.words if unlike else []
        telling = [word for word in wording.content if word not in others]
        if not telling or draw.random() < IN_CONTEXT:
            # Where only small words tell the two apart, as in "is" and "was", all must stay.
            opening = " ".join(self._snippet()).capitalize()
            return Wording(f"{opening}. {wording.before}", wording.after)
        kept, last = draw.choice(telling), wording.words[-1]
        if draw.random() < IN_ORDER:
            words = [w for w in wording.words[:-1] if w == kept or draw.random() > DROP]
            return self._splice(
                [*words, draw.choice([last, last if kept == last else draw.choice(LINKS)])]
            )
        words = [word for word in wording.content if word == kept or draw.random() > DROP]
        words = [draw.choice(self.lexicon.similar(w)) if draw.random() < SWAP else w for w in words]
        while draw.random() < FILL:
            words.insert(draw.randint(0, len(words)), draw.choice(self.lexicon.words))
        if draw.random() < 0.5:
            draw.shuffle(words)
        return self._frame(words, last)

    def hollow(self, wording: Wording) -> Wording:
        """The same kind of sentence, with other content words."""
        own = set(wording.content)

        def swap(word: re.Match[str]) -> str:
            return self.random.choice(self.lexicon.content) if word[0].lower() in own else word[0]

        return Wording(*(re.sub(r"\w+", swap, part) for part in (wording.before, wording.after)))

    def aside(self, unlike: Wording) -> Wording:
        """A fluent prompt about something else."""
        own = set(unlike.content)
        return self.random.choice(
            [a for a in self.lexicon.asides if own.isdisjoint(a.content)] or self.lexicon.asides
        )

    def anything(self) -> Wording:
        """A draw from all that might be asked about a subject."""
        aside = self.random.choice(self.lexicon.asides)
        return self.random.choice([aside, aside, self.reword(aside), self.unrelated(aside)])

    def unrelated(self, unlike: Wording) -> Wording:
        """A few words of ordinary text, set out as a rewording would be."""
        draw, last = self.random, (unlike.words or LINKS)[-1]
        words = [word for word in self._snippet() if word not in unlike.content]
        if draw.random() < IN_ORDER:
            ending = last if last in FUNCTION_WORDS and draw.random() < 0.4 else draw.choice(LINKS)
            return self._splice([*words, ending])
        return self._frame([word for word in words if word not in FUNCTION_WORDS], last)

    def name(self) -> str:
        return self.random.choice(self.lexicon.names)

    def _snippet(self) -> list[str]:
        start = self.random.randrange(len(self.lexicon.words))
        return self.lexicon.words[start : start + self.random.randint(2, 6)]

    def _splice(self, words: list[str]) -> Wording:
        """The words in their order, with the subject somewhere before the last."""
        cut = self.random.choice([0, self.random.randrange(len(words))])
        return Wording(" ".join([*words[:cut], ""]).capitalize(), " ".join(["", *words[cut:]]))

    def _frame(self, words: list[str], last: str) -> Wording:
        """Some of the words in a phrase that leads to the subject, and the rest after it."""
        draw = self.random
        cut = draw.choice([0, len(words), draw.randint(0, len(words))])
        before = [draw.choice(["The", "The", "A"]), *words[:cut], draw.choice(JOINTS), ""]
        after = ["", *words[cut:]]
        if last not in FUNCTION_WORDS or draw.random() < 0.6:
            last = draw.choice(LINKS)
        if cut == len(words) and last not in ("is", "was", "are"):
            after.append(draw.choice(["is", "was"]))
        return Wording(" ".join(before) if cut else "", " ".join([*after, last]))
