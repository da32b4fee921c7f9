"""Requests as claims about subjects. A later claim overrules those that it contradicts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...data.requests import Request
from ...data.text import find_subject
from ..grammar import PromptTemplate


@dataclass(frozen=True)
class Claim:
    """The wording, about the subject, gives the answer; or, unless it `holds`, does not."""

    subject: str
    wording: PromptTemplate
    answer: str
    holds: bool
    #: The other wording of the same edit, which must be told apart from this one.
    rival: PromptTemplate | None = None
    #: The user's further wordings, and other names of the subject.
    paraphrases: tuple[PromptTemplate, ...] = ()
    aliases: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Claim":
        return cls(
            stored["subject"],
            PromptTemplate(**stored["wording"]),
            stored["answer"],
            stored["holds"],
            stored["rival"] and PromptTemplate(**stored["rival"]),
            tuple(PromptTemplate(**each) for each in stored.get("paraphrases", ())),
            tuple(stored.get("aliases", ())),
        )

    @property
    def prompt(self) -> str:
        return self.wording.about(self.subject)

    def overrules(self, earlier: "Claim") -> bool:
        same_question = (self.subject, self.wording) == (earlier.subject, earlier.wording)
        return same_question and (self.answer == earlier.answer or self.holds)


def claims_of(request: Request) -> list[Claim]:
    def claim(prompts: list[str], answer: str, holds: bool, rival: str | None) -> Claim:
        wording, *others = (PromptTemplate.of(prompt, request.subject) for prompt in prompts)
        spelling = prompts[0][slice(*find_subject(prompts[0], request.subject))]
        other = PromptTemplate.of(rival, request.subject) if rival else None
        return Claim(spelling, wording, answer, holds, other, tuple(others), request.aliases)

    new = [request.prompt, *request.training_prompts]
    claims = [claim(new, request.target, True, request.old_prompt)]
    if request.old_prompt:
        old, successor = [request.old_prompt, *request.old_training_prompts], request.replacement
        claims.append(claim(old, successor or request.target, bool(successor), request.prompt))
    return claims


def standing(claims: Iterable[Claim]) -> list[Claim]:
    kept: list[Claim] = []
    for claim in claims:
        kept = [earlier for earlier in kept if not claim.overrules(earlier)] + [claim]
    return kept
