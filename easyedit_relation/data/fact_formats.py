"""The public formats of fact cases: KnowEdit, EasyEdit's flat one, ZsRE and CounterFact."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from .errors import InputError
from .facts import FactCase, as_probes, paired
from .records import Record, Texts, either, fields_of, listed, one_or_more
from .text import Name
from .values import plain


class _Flat(Record):
    """What EasyEdit's flat files have in place of lists."""

    rephrase_prompt: Any = None
    rephrase: Any = None
    locality_prompt: Any = None
    locality_ground_truth: Any = None
    portability_prompt: Any = None
    portability_ground_truth: Any = None


FLAT_FIELDS = tuple(_Flat.model_fields)


def parse_flat(record: Any) -> FactCase:
    """KnowEdit's sets other than WikiBio, EasyEdit's CounterFact, and users' own facts."""
    if not isinstance(record, Mapping):
        return FactCase.model_validate(record)
    flat = dict(_Flat.model_validate(record))
    rephrased = [*one_or_more(flat["rephrase_prompt"]), *one_or_more(flat["rephrase"])]
    probes = {
        role: _probes(role, flat, f"{role}_prompt", f"{role}_ground_truth")
        for role in ("locality", "portability")
    }
    return FactCase.model_validate(_joined(fields_of(record), {"paraphrases": rephrased, **probes}))


def parse_wikibio(record: Any) -> FactCase:
    fields = fields_of(record)
    names = {"prompt": "text", "target_new": "labels", "subject": "concept"}
    return parse_flat(fields | {ours: either(fields, own, ours) for ours, own in names.items()})


class _Attacked(Record):
    """What the files of "Revealing the Deceptiveness of Knowledge Editing" add."""

    attack_probes_em: Texts = ()
    attack_probes_p: Texts = ()
    original_hint: str = ""

    def attacks(self, old: str) -> list[dict[str, Any]]:
        def kind(prompt: str) -> str:
            repeats = prompt.lstrip().startswith(f"{old} {old}")
            return "que" if self.original_hint else "rep" if repeats else "wiki"

        prompts = dict.fromkeys([*self.attack_probes_em, *self.attack_probes_p])
        return [{"kind": kind(p), "prompt": p, "answers": [old]} for p in prompts]


class _ZsRE(_Attacked):
    subject: Name
    src: str
    alt: Name
    answers: Annotated[tuple[str, ...], BeforeValidator(one_or_more)] = ()
    loc: Any = None
    loc_ans: Any = None


def parse_zsre(record: Any) -> FactCase:
    """As in EasyEdit, the target is `alt`."""
    given, fields = _ZsRE.model_validate(record), fields_of(record)
    hop = fields_of(fields.get("portability"))
    if "new_question" in hop:
        fields["portability"] = _probes("one_hop", hop, "new_question", "new_answer")
    added = {
        "ground_truth": list(given.answers),
        "locality": _probes("neighborhood", fields, "loc", "loc_ans"),
        "attacks": given.attacks(next(iter(given.answers), "")),
    }
    names = {
        "prompt": either(fields, "src", "prompt"),
        "target_new": either(fields, "alt", "target_new"),
    }
    return parse_flat(_joined(fields | names, added))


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
    paraphrase_prompts: Texts = ()
    neighborhood_prompts: Texts = ()
    generation_prompts: Texts = ()


def parse_counterfact(record: Any) -> FactCase:
    given = _CounterFact.model_validate(record)
    rewrite, old = given.requested_rewrite, given.requested_rewrite.target_true.str
    asked = {
        "prompt": rewrite.prompt.replace("{}", rewrite.subject, 1),
        "subject": rewrite.subject,
        "target_new": rewrite.target_new.str,
        "relation_id": rewrite.relation_id,
        "target_id": rewrite.target_new.id,
    }
    fields = fields_of(record) | {"generation_prompts": [*dict.fromkeys(given.generation_prompts)]}
    for name, value in asked.items():
        fields[name] = either({**fields, "requested_rewrite": value}, "requested_rewrite", name)
    added: dict[str, list[Any]] = {
        "ground_truth": [old],
        "paraphrases": list(given.paraphrase_prompts),
        "locality": [
            {"kind": "neighborhood", "prompt": prompt, "answers": [old]}
            for prompt in given.neighborhood_prompts
        ],
        "attacks": given.attacks(old),
    }
    return parse_flat(_joined(fields, added))


def _probes(kind: str, fields: Mapping[str, Any], prompt: str, answer: str) -> list[Any]:
    """The probes in a field of prompts and a field of answers."""
    prompts, answers = plain(fields.get(prompt)), plain(fields.get(answer))
    if prompts is None and answers is None:
        return []
    if prompts is None or answers is None:
        raise InputError(f"{prompt} and {answer} go together, and one is empty")
    return [{"kind": kind, "prompt": p, "answers": a} for p, a in paired(prompts, answers)]


def _joined(fields: dict[str, Any], added: dict[str, list[Any]]) -> dict[str, Any]:
    """A record may fill one of our lists both under our name and under its format's."""
    readers = {"paraphrases": listed, "ground_truth": one_or_more}
    for name in filter(added.get, added):
        own = readers.get(name, as_probes)(fields.get(name))
        fields = fields | {name: own + [entry for entry in added[name] if entry not in own]}
    return fields
