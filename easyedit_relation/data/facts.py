"""Fact cases: a prompt gets a new answer. Their fields are EasyEdit's and KnowEdit's."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from .records import Names, Record, Texts, listed, prompt_and_answer
from .requests import Request
from .text import Name, Text

#: The fields that go into EasyEdit's requests and keywords under their own names.
PASSED_ON = ("subject", "context", "aliases", "training_prompts", "questions", "other_facts")


class Probe(Record):
    prompt: Text
    #: Any of these is right.
    answers: Names = Field(min_length=1)
    kind: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_a_cell(cls, value: Any) -> Any:
        fields = prompt_and_answer(value)
        if isinstance(fields, Mapping) and "answers" not in fields:
            return {"answers" if name == "answer" else name: own for name, own in fields.items()}
        return fields


def _aliases(answers: Any) -> list[Any]:
    """KnowEdit gives an answer as text, as a list, or as a list of lists of aliases."""
    groups = answers if isinstance(answers, list | tuple) else [answers]
    flat = (a for group in groups for a in (group if isinstance(group, list) else [group]))
    return [alias for alias in flat if alias is not None and str(alias).strip()]


def _probes(value: Any) -> Any:
    """Probes by their kind, as KnowEdit and EasyEdit give them. One with no answer is dropped."""
    if not isinstance(value, Mapping):
        return listed(value)
    return [
        {"kind": kind, "prompt": prompt, "answers": aliases}
        for kind, group in value.items()
        for prompt, answers in _pairs(group if isinstance(group, list) else [group])
        if (aliases := _aliases(answers))
    ]


def _pairs(probes: list[Any]) -> Iterator[tuple[Any, Any]]:
    for probe in probes:
        if not (isinstance(probe, Mapping) and {"prompt", "ground_truth"} <= probe.keys()):
            raise ValueError("each probe needs a prompt and a ground_truth")
        prompts, answers = probe["prompt"], probe["ground_truth"]
        if isinstance(prompts, list):
            yield from zip(
                prompts, answers if isinstance(answers, list) else [answers], strict=True
            )
        else:
            yield prompts, answers


def _contexts(value: Any) -> Any:
    """One context may have several lines."""
    return [value] if isinstance(value, str) and not value.startswith('["') else listed(value)


Probes = Annotated[tuple[Probe, ...], BeforeValidator(_probes)]


class FactCase(Record):
    prompt: Text
    target_new: Name
    #: ICE and fine-tuning do without it.
    subject: Name = ""
    context: Annotated[tuple[Text, ...], BeforeValidator(_contexts)] = ()
    #: Other names of the subject, and further wordings of the prompt, to train on.
    aliases: Names = ()
    training_prompts: Texts = ()
    # The rest is for scoring only.
    ground_truth: Annotated[tuple[Name, ...], BeforeValidator(_aliases)] = ()
    paraphrases: Texts = ()
    questions: Texts = ()
    #: Facts about the same subject that should not change.
    other_facts: Annotated[tuple[Probe, ...], BeforeValidator(listed)] = ()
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
