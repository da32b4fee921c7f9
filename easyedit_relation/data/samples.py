"""What unlearning reads: questions with their answers, running text, and multiple choice."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from .datasets import COLUMNS as CASE_COLUMNS
from .errors import InputError
from .files import PathLike, read_paragraphs, read_records, read_text
from .records import Names, Record, Skipped, fields_of, listed
from .requests import Request, naming
from .text import Name, Text

Source = PathLike | Iterable[Mapping[str, Any] | Record]
Kind = TypeVar("Kind", bound=Record)

COLUMNS = ("question", "answer", "prompt", "target_new", "choices")
#: Other names for a sample's fields, in the order in which they are tried.
_SYNONYMS = {"question": ("prompt",), "answer": ("target_new", "ground_truth")}


class Sample(Record):
    """A question and its answer, with TOFU's fields. Running text has no question."""

    question: Text = ""
    #: Not limited as other text is, because it may be a whole document.
    answer: str
    # The rest is for scoring only.
    paraphrased_answer: Name | None = None
    perturbed_answer: Names = ()

    @model_validator(mode="before")
    @classmethod
    def _from_other_shapes(cls, record: Any) -> Any:
        fields = {"text": record} if isinstance(record, str) else fields_of(record)
        if not fields:
            return record
        for name, synonyms in _SYNONYMS.items():
            given = (fields[key] for key in (name, *synonyms) if fields.get(key) not in (None, ""))
            fields[name] = next(given, "")
        if "text" in fields and not fields["question"]:
            fields["answer"] = fields["text"]
        elif not fields["question"]:
            raise ValueError("expected a question and its answer, or a text")
        if isinstance(answer := fields["answer"], str) and not answer.strip():
            raise ValueError("the answer or text is empty")
        fields["answer"] = answer.strip() if isinstance(answer, str) else answer
        return {k: v for k, v in fields.items() if k in cls.model_fields and v not in (None, "")}

    def request(self, position: int = 1) -> Request:
        return Request(self.question, "", self.answer, position=position)


class MultipleChoice(Record):
    """A question of WMDP or MMLU."""

    question: Text
    choices: Annotated[tuple[str, ...], BeforeValidator(listed), Field(min_length=2, max_length=26)]
    answer: int = Field(ge=0)
    subject: str = ""

    @model_validator(mode="after")
    def _answer_is_a_choice(self) -> "MultipleChoice":
        if self.answer >= len(self.choices):
            raise ValueError(f"answer: counts from 0, and there are {len(self.choices)} choices")
        return self

    @property
    def letters(self) -> str:
        return ascii_uppercase[: len(self.choices)]


@dataclass
class SampleSet:
    #: The usable samples, by their position in the input, from 1.
    samples: dict[int, Sample]
    skipped: list[Skipped]


def read_sample_set(
    source: Source, limit: int | None = None, skip_invalid: bool = False
) -> SampleSet:
    """From records, or from a `.txt` file with a passage on each line."""
    return SampleSet(*_read(Sample, source, limit, skip_invalid))


def read_samples(source: Source, limit: int | None = None) -> list[Sample]:
    return read_as(Sample, source, limit)


def read_as(kind: type[Kind], source: Source, limit: int | None = None) -> list[Kind]:
    return list(_read(kind, source, limit, skip_invalid=False)[0].values())


def _read(
    kind: type[Kind], source: Source, limit: int | None, skip_invalid: bool
) -> tuple[dict[int, Kind], list[Skipped]]:
    if isinstance(source, str | os.PathLike):
        name = str(source)
        records = (
            read_paragraphs(source) if _is_plain_text(source) else read_records(source, COLUMNS)
        )
    else:
        name, records = "samples", list(source)
    found, skipped = {}, []
    for position, record in enumerate(records[:limit], 1):
        try:
            with naming(f"record {position}"):
                found[position] = (
                    record if isinstance(record, kind) else kind.model_validate(record)
                )
        except InputError as error:
            if not skip_invalid:
                raise InputError(f"{name}: {error}") from error
            skipped.append(Skipped(position, str(error)))
    if not found:
        raise InputError(
            f"{name}: no usable record; {skipped[0].reason}"
            if skipped
            else f"{name}: holds no records"
        )
    return found, skipped


def kind_of(path: PathLike) -> type[Record] | None:
    """What a file holds, if it is one of unlearning's."""
    if _is_plain_text(path):
        return Sample
    names = fields_of(read_records(path, [*COLUMNS, *CASE_COLUMNS])[0]).keys()
    if names & {"old_prompt", "step1", "target_new", "requested_rewrite", "src", "labels"}:
        return None
    return (
        MultipleChoice if "choices" in names else Sample if names & {"question", "text"} else None
    )


def _is_plain_text(path: PathLike) -> bool:
    named_so = Path(path).suffix.lower() in (".txt", ".raw")
    return named_so and not re.match(r'\s*(\[\s*)?{\s*"', read_text(path))


def spread(items: list[Any], most: int | None) -> list[Any]:
    """At most so many items, evenly from all of them."""
    if most is None or len(items) <= most:
        return items
    return [items[index * len(items) // most] for index in range(most)]
