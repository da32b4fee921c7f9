"""Relation cases: a request, and the probes that score it."""

from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from .records import Contexts, Names, Record, Texts, listed, prompt_and_answer
from .requests import Request
from .text import Name, Text


class Neighbour(Record):
    prompt: Text
    answer: Name

    @model_validator(mode="before")
    @classmethod
    def _from_a_cell(cls, value: Any) -> Any:
        return prompt_and_answer(value)


class RelationCase(Record):
    """(subject, old relation, object) becomes (subject, new relation, object)."""

    subject: Name
    object: Name
    old_prompt: Text
    new_prompt: Text
    replacement: Name | None = None
    context: Contexts = ()
    #: Other names of the subject, and further wordings of the two prompts, to train on.
    aliases: Names = ()
    training_prompts: Texts = ()
    old_training_prompts: Texts = ()
    # The rest is for scoring only.
    old_paraphrases: Texts = ()
    new_paraphrases: Texts = ()
    old_questions: Texts = ()
    new_questions: Texts = ()
    unrelated_prompts: Texts = ()
    neighbours: Annotated[tuple[Neighbour, ...], BeforeValidator(listed)] = ()
    other_answer: Name | None = None

    def with_replacement(self) -> "RelationCase":
        """The old prompt is to give its other answer, unless it already has a replacement."""
        other = self.other_answer if self.other_answer != self.object else None
        return self.model_copy(update={"replacement": self.replacement or other})

    def request(self, position: int = 1) -> Request:
        return Request(
            self.new_prompt,
            self.subject,
            self.object,
            self.old_prompt,
            self.replacement,
            position,
            self.context,
            aliases=self.aliases,
            training_prompts=self.training_prompts,
            old_training_prompts=self.old_training_prompts,
        )

    def host_request(self) -> dict[str, Any]:
        """The case as `BaseEditor.edit_requests` takes it."""
        request: dict[str, Any] = {
            "prompt": self.new_prompt,
            "target_new": self.object,
            "ground_truth": None,
            "locality": {},
            "portability": {},
            **self.model_dump(mode="json", exclude={"new_prompt", "object"}),
        }
        if self.new_paraphrases:
            request["rephrase_prompt"] = self.new_paraphrases[0]
        if self.neighbours:
            request["locality"]["neighborhood"] = {
                "prompt": self.neighbours[0].prompt,
                "ground_truth": self.neighbours[0].answer,
            }
        return request
