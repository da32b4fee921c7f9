"""Whether a reply states a fact, or only mentions its answer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from ..data.errors import InputError
from ..engine.hardware import best_device
from .replies import mentions, stems, without
from .templates import KINDS

_DENIAL = re.compile(r"(?i)\b(?:not|never|no longer|used to|former(?:ly)?|instead of)\b|n't\b")
_ENDED = re.compile(r"\b(?:no longer|any ?more)\b", re.IGNORECASE)
_ADMISSION = re.compile(
    rf"{_DENIAL.pattern}|{_ENDED.pattern}"
    r"|\b(?:retired|unknown|unsure|cannot|unable|no (?:information|idea))\b"
)
_CLAUSE_END = re.compile(r"(?<=[.!?;])\s|\n|\bbut\b")
_NLI_BATCH = 16


@dataclass(frozen=True)
class Claim:
    """That `reply`, given to `question`, says that `prompt` goes on with `answer`."""

    question: str
    reply: str
    prompt: str
    answer: str
    subject: str = ""
    #: The prompt of another relation that the reply may state of the same answer.
    rival_prompt: str = ""


#: Says of each claim whether it holds.
Judge = Callable[[Sequence[Claim]], list[bool]]


def admits(reply: str) -> bool:
    """Whether the reply says that something does not hold, or that the model does not know."""
    return bool(_ADMISSION.search(reply.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))


def by_wording(claims: Sequence[Claim]) -> list[bool]:
    """A clause that names the answer states the fact, unless it denies it or states the rival."""
    return [any(_states(clause, claim) for clause in _clauses(claim)) for claim in claims]


def _clauses(claim: Claim) -> list[str]:
    reply = claim.reply.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if not mentions(claim.answer, claim.subject or claim.answer):
        reply = without(reply, claim.subject)
    # An answer such as "St. Louis" holds what looks like the end of a clause.
    return [reply] if _CLAUSE_END.search(claim.answer) else _CLAUSE_END.split(reply)


def _states(clause: str, claim: Claim) -> bool:
    if not (named := mentions(clause, claim.answer)):
        return False
    denied = _DENIAL.search(clause[: named[0].start()]) or _ENDED.search(clause)
    # A relation may itself be a denial: "has never visited".
    if denied and not _DENIAL.search(claim.prompt):
        return False
    own, rival = (stems(without(p, claim.subject)) for p in (claim.prompt, claim.rival_prompt))
    said = stems(clause) - stems(KINDS)
    return bool(said & (own - rival)) or not said & (rival - own)


class NliJudge:
    """A reply states the fact if it names the answer, and an NLI model finds the fact entailed."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        try:
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self._model = AutoModelForSequenceClassification.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True
            ).eval()
        except (OSError, ValueError) as error:
            raise InputError(f"nli_judge: {name} does not load: {error}") from error
        labels = {label.lower(): index for index, label in self._model.config.id2label.items()}
        if "entailment" not in labels:
            raise InputError(f"nli_judge: {name} is no NLI model; it has no label `entailment`")
        self._entailment = labels["entailment"]

    def __call__(self, claims: Sequence[Claim]) -> list[bool]:
        named = [claim for claim in dict.fromkeys(claims) if mentions(claim.reply, claim.answer)]
        entailed: dict[Claim, bool] = {}
        # The edited model needs the accelerator's memory between two scorings.
        try:
            self._model.to(best_device())
            for start in range(0, len(named), _NLI_BATCH):
                batch = named[start : start + _NLI_BATCH]
                entailed |= dict(zip(batch, self._entails(batch), strict=True))
        finally:
            self._model.cpu()
        return [entailed.get(claim, False) for claim in claims]

    @torch.no_grad()
    def _entails(self, claims: Sequence[Claim]) -> list[bool]:
        pairs = self._tokenizer(
            [_premise(claim) for claim in claims],
            [f"{claim.prompt} {claim.answer}." for claim in claims],
            padding=True,
            truncation=True,
            return_tensors="pt",
        )
        labels = self._model(**pairs.to(self._model.device)).logits.argmax(1)
        return (labels == self._entailment).tolist()


def _premise(claim: Claim) -> str:
    """A reply that does not name the subject makes sense only after its question."""
    alone = claim.subject and mentions(claim.reply, claim.subject)
    return claim.reply if alone else f"{claim.question} {claim.reply}"
