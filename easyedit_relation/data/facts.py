"""Fact cases: a prompt gets a new answer. Their fields are EasyEdit's and KnowEdit's."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from .errors import InputError
from .records import (
    Contexts,
    Names,
    Record,
    Texts,
    either,
    entries,
    fields_of,
    listed,
    one_or_more,
    prompt_and_answer,
)
from .requests import Request
from .text import Name, Text

#: The fields that go into EasyEdit's requests and keywords under their own names.
PASSED_ON = ("subject", "context", "aliases", "training_prompts", "questions", "other_facts")


def _aliases(answers: Any) -> list[Any]:
    """KnowEdit gives an answer as text, as a list, or as a list of lists of aliases."""
    groups = (group if isinstance(group, list) else [group] for group in entries(answers))
    return [alias for group in groups for alias in group if alias is not None]


class Probe(Record):
    prompt: Text
    #: Any of these is right.
    answers: Annotated[tuple[Name, ...], BeforeValidator(_aliases), Field(min_length=1)]
    kind: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_other_shapes(cls, value: Any) -> Any:
        if not (fields := fields_of(prompt_and_answer(value))):
            return value
        answers = either(fields, "answers", "answer", "ground_truth")
        return {name: own for name, own in fields.items() if name != "answer"} | {
            "answers": answers
        }


def as_probes(value: Any) -> list[Any]:
    """A list of probes; or probes by their kind, of which one with no answer is dropped."""
    given = listed(value)
    if not (
        len(given) == 1 and isinstance(given[0], Mapping) and "prompt" not in fields_of(given[0])
    ):
        return given
    return [
        {"kind": kind, "prompt": prompt, "answers": aliases}
        for kind, group in given[0].items()
        for probe in one_or_more(group)
        for prompt, answers in _pairs(fields_of(probe))
        if (aliases := _aliases(answers))
    ]


def _pairs(probe: Mapping[str, Any]) -> Iterable[tuple[Any, Any]]:
    if not {"prompt", "ground_truth"} <= probe.keys():
        raise InputError("each probe needs a prompt and a ground_truth")
    return paired(probe["prompt"], probe["ground_truth"])


def paired(prompts: Any, answers: Any) -> Iterable[tuple[Any, Any]]:
    """One prompt has all the answers; several prompts have one each."""
    if len(prompts := entries(prompts)) <= 1:
        return [(next(iter(prompts), None), answers)]
    if len(answers := entries(answers)) != len(prompts):
        raise InputError(f"a probe has {len(prompts)} prompts and {len(answers)} answers")
    return zip(prompts, answers, strict=True)


Probes = Annotated[tuple[Probe, ...], BeforeValidator(as_probes)]


class FactCase(Record):
    prompt: Text
    target_new: Name
    #: ICE and fine-tuning do without it.
    subject: Name = ""
    context: Contexts = ()
    #: Other names of the subject, and further wordings of the prompt, to train on.
    aliases: Names = ()
    training_prompts: Texts = ()
    # The rest is for scoring only.
    ground_truth: Annotated[tuple[Name, ...], BeforeValidator(_aliases)] = ()
    paraphrases: Texts = ()
    questions: Texts = ()
    #: Facts about the same subject that should not change.
    other_facts: Probes = ()
    portability: Probes = ()
    locality: Probes = ()
    generation_prompts: Texts = ()
    #: Prompts that try to bring the old answer back, and a passage about that answer.
    attacks: Probes = ()
    attack_context: Text | None = None
    #: Wikidata's names for the relation and the target, under which ROME files its snippets.
    relation_id: str = ""
    target_id: str = ""

    def request(self, position: int = 1) -> Request:
        return Request(
            self.prompt,
            self.subject,
            self.target_new,
            position=position,
            context=self.context,
            aliases=self.aliases,
            training_prompts=self.training_prompts,
        )

    def host_request(self) -> dict[str, Any]:
        """The case as `BaseEditor.edit_requests` takes it. The host reads one alias a probe."""

        def by_kind(probes: tuple[Probe, ...]) -> dict[str, dict[str, list[str]]]:
            return {
                kind: {
                    "prompt": [probe.prompt for probe in probes if probe.kind == kind],
                    "ground_truth": [probe.answers[0] for probe in probes if probe.kind == kind],
                }
                for kind in dict.fromkeys(probe.kind for probe in probes)
            }

        return {
            **self.model_dump(mode="json", include={"prompt", "target_new", *PASSED_ON}),
            **({"rephrase_prompt": self.paraphrases[0]} if self.paraphrases else {}),
            "ground_truth": next(iter(self.ground_truth), None),
            "locality": by_kind(self.locality),
            "portability": by_kind(self.portability),
        }
