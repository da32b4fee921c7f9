"""Stage 2: a new relation or a conditional one for each fact, from the table or from a model."""

import json
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..data.text import clean
from .collect import Drop, Fact
from .relations import Table, fill
from .speakers import Speaker, Unanswered

Kind = Literal["new", "conditional"]
REPLY_TOKENS = 96

_TASKS = {
    "new": "states another relation between the same subject and object",
    "conditional": "adds a condition, such as a time or a setting, to the same relation",
}
_EXAMPLES = {
    "new": [
        (
            "Marie Curie",
            "Warsaw",
            "Marie Curie was born in",
            "Marie Curie opened an institute in",
            "The institute opened by Marie Curie is in",
        ),
        (
            "the Walkman",
            "Sony",
            "The maker of the Walkman is",
            "A museum of the Walkman is run by",
            "The Walkman has a museum that belongs to",
        ),
    ],
    "conditional": [
        (
            "Marie Curie",
            "Paris",
            "Marie Curie worked in",
            "During the war, Marie Curie worked in",
            "In wartime, the workplace of Marie Curie was",
        ),
        (
            "the Walkman",
            "Sony",
            "The maker of the Walkman is",
            "Until 2010, the maker of the Walkman was",
            "Before 2010, the Walkman was made by",
        ),
    ],
}


@dataclass(frozen=True)
class Candidate:
    fact: Fact
    kind: Kind
    prompt: str
    paraphrase: str


def from_table(fact: Fact, kind: Kind, table: Table, seed: int) -> Candidate | Drop:
    if kind == "conditional":
        conditions = random.Random(f"{seed} {fact.prompt}").choice(table.conditions)
        prompts = (
            text and f"{condition} {_mid_sentence(text, fact.subject)}"
            for condition, text in zip(conditions, (fact.prompt, fact.paraphrase), strict=True)
        )
        return Candidate(fact, kind, *prompts)
    if not fact.relation:
        return Drop("the table has no new relation for it", fact.subject, fact.prompt)
    own = table.relations[fact.relation]
    return Candidate(
        fact, kind, fill(own.new, fact.subject), fill(own.new_paraphrase, fact.subject)
    )


def from_model(wanted: Sequence[tuple[Fact, Kind]], speaker: Speaker) -> list[Candidate | Drop]:
    replies = speaker.ask([_request(fact, kind) for fact, kind in wanted], REPLY_TOKENS, _is_whole)
    return [_parse(*pair, reply) for pair, reply in zip(wanted, replies, strict=True)]


def _mid_sentence(text: str, subject: str) -> str:
    return text if text.startswith(subject) else text[0].lower() + text[1:]


def _request(fact: Fact, kind: Kind) -> str:
    """The fact goes in as JSON, so that nothing in it can pass for an instruction's layout."""

    def given(subject: str, answer: str, prompt: str) -> str:
        fields = {"subject": subject, "object": answer, "old_prompt": prompt}
        return f"Input: {json.dumps(fields, ensure_ascii=False)}\nOutput:"

    shots = [
        f"{given(*fields)} {json.dumps({'new_prompt': new, 'paraphrase': paraphrase})}"
        for *fields, new, paraphrase in _EXAMPLES[kind]
    ]
    task = (
        f"Write a new prompt that {_TASKS[kind]}, and a paraphrase of it. Both must hold the "
        "subject, and stop just before the object. Reply with one line of JSON."
    )
    return "\n\n".join([task, *shots, given(fact.subject, fact.object, fact.prompt)])


def _field(reply: str, name: str) -> str:
    """Found by itself, because a reply may have chatter round its JSON."""
    match = re.search(rf'"{name}"\s*:\s*("(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*")', reply)
    return clean(json.loads(match[1], strict=False)).strip() if match else ""


def _is_whole(reply: str) -> bool:
    closed = re.search(r'"\s*}', reply)
    return bool(_field(reply, "new_prompt") and (closed or _field(reply, "paraphrase")))


def _parse(fact: Fact, kind: Kind, reply: str | Unanswered) -> Candidate | Drop:
    if isinstance(reply, Unanswered):
        return Drop(f"the generator {reply.reason}", fact.subject, reply.about(fact.prompt))
    # Models often finish the sentence.
    prompt, paraphrase = (
        re.sub(rf"\s+{re.escape(fact.object)}\.?$", "", _field(reply, name))
        for name in ("new_prompt", "paraphrase")
    )
    if not prompt:
        return Drop("the generator's reply is malformed", fact.subject, reply[:200])
    return Candidate(fact, kind, prompt, paraphrase)
