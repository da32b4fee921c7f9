"""Stage 3: what a model knows, the structure of a case, and a second model's verdict on it."""

import json
import re
from collections.abc import Iterator, Sequence

from ..data.errors import InputError
from ..data.requests import Request, Screen
from ..data.text import MAX_TEXT_CHARACTERS, find_subject
from .candidates import Candidate
from .collect import Drop, Fact
from .speakers import Speaker, Unanswered

#: Room for a model that reasons before it answers.
VERDICT_TOKENS = {True: 1024, False: 8}
KNOWN_BATCH = 256


def known_by(model: str, facts: Sequence[Fact]) -> Iterator[Fact | Drop]:
    """Lazily, so that no more facts are tried than are wanted."""
    from ..engine.answers import Question, ask
    from ..engine.loading import open_model

    network, prompter = open_model(model)
    for start in range(0, len(facts), KNOWN_BATCH):
        batch = facts[start : start + KNOWN_BATCH]
        with network.frozen():
            replies = ask(network, prompter, [Question(fact.prompt, fact.object) for fact in batch])
        for fact, reply in zip(batch, replies, strict=True):
            yield (
                fact
                if reply.says_answer
                else Drop("the model does not know it", fact.subject, fact.prompt)
            )


def sound(fact: Fact) -> Fact | Drop:
    flaw = _flaw(fact, fact.prompt)
    return Drop(flaw, fact.subject, fact.prompt) if flaw else fact


class Structure:
    """Admits cases that are well formed, and that agree with all those admitted before."""

    def __init__(self) -> None:
        self._screen, self._prompts = Screen(), set[str]()

    def admit(self, candidate: Candidate) -> Candidate | Drop:
        fact, prompt = candidate.fact, candidate.prompt
        flaw = _flaw(fact, prompt)
        if prompt.casefold() in (fact.prompt.casefold(), fact.paraphrase.casefold()):
            flaw = "the new prompt is the old one"
        elif prompt in self._prompts:
            flaw = "another case has the same new prompt"
        if not flaw:
            try:
                self._screen.admit(Request(prompt, fact.subject, fact.object, fact.prompt))
            except InputError:
                flaw = "it contradicts another case"
        if flaw:
            return Drop(flaw, fact.subject, prompt)
        self._prompts.add(prompt)
        return candidate


def paraphrases(fact: Fact, paraphrase: str, *others: str) -> list[str]:
    """A flawed paraphrase costs a case only that probe."""
    return [paraphrase] if paraphrase not in ("", *others) and not _flaw(fact, paraphrase) else []


def _flaw(fact: Fact, prompt: str) -> str:
    if len(prompt) > MAX_TEXT_CHARACTERS:
        return "the prompt is too long"
    try:
        find_subject(prompt, fact.subject)
    except InputError:
        return "the subject is not in the prompt"
    spoils = re.search(rf"(?<!\w){re.escape(fact.object)}(?!\w)", prompt, re.I)
    return "the prompt gives the object away" if spoils else ""


def verified(candidates: Sequence[Candidate], verifier: Speaker) -> Iterator[Candidate | Drop]:
    def question(candidate: Candidate) -> str:
        old, new = (
            f"{p} {candidate.fact.object}" for p in (candidate.fact.prompt, candidate.prompt)
        )
        return (
            f"Statement: {json.dumps(new, ensure_ascii=False)}\n"
            f"It replaces: {json.dumps(old, ensure_ascii=False)}\n"
            "Is the statement coherent, and could it be true? Answer yes or no."
        )

    room = VERDICT_TOKENS[bool(verifier.url)]
    replies = verifier.ask(list(map(question, candidates)), room, _opens_with_verdict)
    for candidate, reply in zip(candidates, replies, strict=True):
        subject, prompt = candidate.fact.subject, candidate.prompt
        if isinstance(reply, Unanswered):
            yield Drop(f"the verifier {reply.reason}", subject, reply.about(prompt))
        elif not (verdict := re.search(r"\b(yes|no)\b", reply.lower())):
            yield Drop("the verifier gives no verdict", subject, prompt)
        else:
            yield (
                candidate
                if verdict[1] == "yes"
                else Drop("the verifier rejects it", subject, prompt)
            )


def _opens_with_verdict(reply: str) -> bool:
    """Then the rest is not needed. Thoughts that are cut short may hold either word further on."""
    return bool(re.match(r"\W*(yes|no)\s*([^\w\s]|$)", reply, re.I))
