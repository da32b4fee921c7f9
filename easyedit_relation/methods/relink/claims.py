"""Requests as claims about subjects. A later claim overrules those that it contradicts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...data.requests import Request
from ...data.text import find_subject
from .wordings import Wording

#: A wording, and its rival.
Kind = tuple[Wording, Wording | None]


@dataclass(frozen=True)
class Claim:
    """The wording, about the subject, gives the answer; or, unless it `holds`, does not."""

    subject: str
    wording: Wording
    answer: str
    holds: bool
    #: The other wording of the same edit, which must be told apart from this one.
    rival: Wording | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Claim":
        wordings = {name: stored[name] and Wording(**stored[name]) for name in ("wording", "rival")}
        return cls(**{**stored, **wordings})

    @property
    def kind(self) -> Kind:
        return self.wording, self.rival

    @property
    def prompt(self) -> str:
        return self.wording.about(self.subject)

    def overrules(self, earlier: "Claim") -> bool:
        same_question = (self.subject, self.wording) == (earlier.subject, earlier.wording)
        return same_question and (self.answer == earlier.answer or (self.holds and earlier.holds))


def claims_of(request: Request) -> list[Claim]:
    def spelling(prompt: str) -> str:
        return prompt[slice(*find_subject(prompt, request.subject))]

    new = Wording.of(request.prompt, request.subject)
    if not request.old_prompt:
        return [Claim(spelling(request.prompt), new, request.target, True)]
    old, subject = Wording.of(request.old_prompt, request.subject), spelling(request.old_prompt)
    claims = [
        Claim(spelling(request.prompt), new, request.target, True, old),
        Claim(subject, old, request.target, False, new),
    ]
    if request.replacement:
        claims.append(Claim(subject, old, request.replacement, True, new))
    return claims


def standing(claims: Iterable[Claim]) -> list[Claim]:
    kept: list[Claim] = []
    for claim in claims:
        kept = [earlier for earlier in kept if not claim.overrules(earlier)] + [claim]
    return kept
