"""The public formats of fact cases: KnowEdit, EasyEdit's flat one, ZsRE and CounterFact."""

from typing import Any

from .facts import FactCase
from .records import Record, fields_of
from .text import Name


def parse_flat(record: Any) -> FactCase:
    """KnowEdit's sets other than WikiBio, EasyEdit's CounterFact, and users' own facts."""
    fields = fields_of(record)
    if not fields:
        return FactCase.model_validate(record)
    rephrased = fields.pop("rephrase_prompt", None) or fields.pop("rephrase", None)
    added = {"paraphrases": _as_list(rephrased)} if rephrased else {}
    for role in ("locality", "portability"):
        if prompt := fields.pop(f"{role}_prompt", None):
            added[role] = _probe(role, prompt, fields.pop(f"{role}_ground_truth", None))
    return FactCase.model_validate(fields | added)


def parse_wikibio(record: Any) -> FactCase:
    names = {"text": "prompt", "labels": "target_new", "concept": "subject"}
    return parse_flat({names.get(name, name): value for name, value in fields_of(record).items()})


class _Attacked(Record):
    """What the files of "Revealing the Deceptiveness of Knowledge Editing" add."""

    attack_probes_em: tuple[str, ...] = ()
    attack_probes_p: tuple[str, ...] = ()
    attack_context: str | None = None
    original_hint: str = ""
    context: Any = None

    def extras(self, old: str) -> dict[str, Any]:
        def kind(prompt: str) -> str:
            repeats = prompt.lstrip().startswith(f"{old} {old}")
            return "que" if self.original_hint else "rep" if repeats else "wiki"

        prompts = dict.fromkeys([*self.attack_probes_em, *self.attack_probes_p])
        attacks = [{"kind": kind(p), "prompt": p, "answers": [old]} for p in prompts]
        return {"attacks": attacks, "attack_context": self.attack_context, "context": self.context}


class _ZsRE(_Attacked):
    subject: Name
    src: str
    alt: Name
    rephrase: str = ""
    answers: tuple[str, ...] = ()
    loc: str = ""
    loc_ans: str = ""
    portability: dict[str, Any] | None = None


def parse_zsre(record: Any) -> FactCase:
    """As in EasyEdit, the target is `alt`."""
    given = _ZsRE.model_validate(record)
    hop = given.portability or {}
    return FactCase.model_validate(
        {
            "prompt": given.src,
            "subject": given.subject,
            "target_new": given.alt,
            "ground_truth": given.answers,
            "paraphrases": _as_list(given.rephrase),
            "locality": _probe("neighborhood", given.loc, given.loc_ans),
            "portability": _probe("one_hop", hop.get("New Question"), hop.get("New Answer")),
            **given.extras(next(iter(given.answers), "")),
        }
    )


class _Entity(Record):
    str: Name
    id: Name = ""


class _Rewrite(Record):
    prompt: str
    subject: Name
    target_new: _Entity
    target_true: _Entity
    relation_id: str = ""


class _CounterFact(_Attacked):
    requested_rewrite: _Rewrite
    paraphrase_prompts: tuple[str, ...] = ()
    neighborhood_prompts: tuple[str, ...] = ()
    generation_prompts: tuple[str, ...] = ()


def parse_counterfact(record: Any) -> FactCase:
    given = _CounterFact.model_validate(record)
    rewrite, old = given.requested_rewrite, given.requested_rewrite.target_true.str
    return FactCase.model_validate(
        {
            "prompt": rewrite.prompt.replace("{}", rewrite.subject, 1),
            "subject": rewrite.subject,
            "target_new": rewrite.target_new.str,
            "ground_truth": old,
            "paraphrases": given.paraphrase_prompts,
            "locality": [
                {"kind": "neighborhood", "prompt": prompt, "answers": [old]}
                for prompt in given.neighborhood_prompts
            ],
            "generation_prompts": list(dict.fromkeys(given.generation_prompts)),
            "relation_id": rewrite.relation_id,
            "target_id": rewrite.target_new.id,
            **given.extras(old),
        }
    )


def _probe(kind: str, prompt: Any, answer: Any) -> Any:
    return {kind: {"prompt": prompt, "ground_truth": answer}} if prompt else {}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value] if value else []
