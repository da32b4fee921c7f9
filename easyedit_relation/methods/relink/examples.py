"""A training example, and the links that are to be on in it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from ...engine.tree import Tokens
from ..grammar import PromptTemplate
from .claims import Claim


@dataclass(frozen=True)
class Link:
    """A neuron that comes on where the text asks what a claim is about.

    It says the last of `tokens` after the others, starts to admit that the model does not know, or
    ends the reply.
    """

    claim: Claim
    role: Literal["say", "admit", "end"]
    tokens: Tokens = ()

    @property
    def cue(self) -> Hashable:
        """What it looks for in the text, whoever the subject is. Links with one cue share it."""
        if self.role == "end":
            return self.claim.holds and self.claim.answer
        return self.claim.wording, self.role, self.tokens[:-1]


@dataclass(frozen=True)
class TrainingExample:
    """After `prompt` the model should say `answer`, and along `rest` predict as it did before."""

    prompt: Tokens
    answer: Tokens = ()
    #: Predictions are held before each of these tokens, and after the last.
    rest: Tokens | None = None
    #: The edited subject that the predictions are about, if any.
    subject: str | None = None
    #: The wording that the prompt was made from. Free text has none, and may be about anyone.
    wording: PromptTemplate | None = None
    #: The link for each of the first predictions.
    links: tuple[Link, ...] = ()
    #: A token to take out of the held predictions, and one that frees those where it is likeliest.
    banned: int = -1
    outdated: int = -1

    @property
    def tokens(self) -> Tokens:
        """All that the model reads. Each from the prompt's last on has a prediction to match."""
        if self.rest is None:
            return self.prompt + self.answer[:-1]
        return self.prompt + self.answer + self.rest
