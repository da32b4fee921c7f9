"""What unlearning reads: questions with their answers, running text, and multiple choice."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, SerializationInfo, model_serializer, model_validator

from .choices import choices_of, keep_places, right_choice
from .datasets import COLUMNS as CASE_COLUMNS
from .errors import InputError
from .files import PathLike, is_prose, read_paragraphs, read_records
from .records import Names, Record, Skipped, as_records, either, fields_of, named_values
from .requests import Request, naming
from .text import Name, Text, clean
from .values import plain

Source = PathLike | Iterable[Mapping[str, Any] | Record]
Kind = TypeVar("Kind", bound=Record)

COLUMNS = ("question", "answer", "prompt", "target_new", "ground_truth", "choices", "text")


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
        question, text = either(fields, "question", "prompt"), plain(fields.get("text"))
        answer = either(fields, "answer", "target_new") or plain(fields.get("ground_truth"))
        if text and (question or answer not in (None, text)):
            raise InputError("has a text beside a question or an answer; keep one or the other")
        if not (question or text):
            raise InputError("expected a question and its answer, or a text")
        if choices := choices_of(fields):
            answer = choices[right_choice(answer, choices)]
        # Running text is to be forgotten exactly as the model has read it.
        if isinstance(question, str) and isinstance(answer, str):
            question, answer = clean(question), clean(answer)
        if not (answer := text or answer):
            raise InputError("the answer or text is empty")
        return fields | {
            "question": question,
            "answer": answer.strip() if isinstance(answer, str) else answer,
        }

    @model_serializer(mode="wrap")
    def _readable_again(self, dump: Any, options: SerializationInfo) -> dict[str, Any]:
        """Without `text`, running text would read back as an answer that has lost its question."""
        return dump(self) | ({} if self.question or options.include else {"text": self.answer})

    def request(self, position: int = 1) -> Request:
        return Request(self.question, "", self.answer, position=position)


class MultipleChoice(Record):
    """A question of WMDP or MMLU."""

    question: Text
    choices: Annotated[tuple[str, ...], BeforeValidator(keep_places)] = Field(
        min_length=2, max_length=26
    )
    #: The right choice, counted from 0.
    answer: int
    subject: str = ""

    @model_validator(mode="before")
    @classmethod
    def _index_the_answer(cls, record: Any) -> Any:
        if not (choices := choices_of(fields := fields_of(record))):
            return record
        return fields | {"choices": choices, "answer": right_choice(fields.get("answer"), choices)}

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
        name, records = str(source), _records(source, COLUMNS)
    else:
        name, records = "samples", as_records(source)
    found, skipped = {}, []
    for position, record in enumerate(records[:limit], 1):
        try:
            with naming(f"record {position}"):
                found[position] = (
                    record if isinstance(record, kind) else kind.model_validate(record)
                )
        except InputError as error:
            if _is_blank_passage(record):
                skipped.append(Skipped(position, f"record {position}: the passage is blank"))
            elif skip_invalid:
                skipped.append(Skipped(position, str(error)))
            else:
                raise InputError(f"{name}: {error}") from error
    if not found:
        raise InputError(
            f"{name}: no usable record; {skipped[0].reason}"
            if skipped
            else f"{name}: holds no records"
        )
    return found, skipped


def _records(path: PathLike, columns: Collection[str]) -> list[Any]:
    return read_paragraphs(path) if is_prose(path, columns) else read_records(path, columns)


def _is_blank_passage(record: Any) -> bool:
    """Corpora hold these as text files hold blank lines."""
    if not isinstance(record, Mapping):
        return plain(record) is None
    ours = [(name, value) for name, value in named_values(record) if name in COLUMNS]
    return "text" in dict(ours) and all(plain(value) is None for _, value in ours)


def kind_of(path: PathLike) -> type[Record] | None:
    """What a file holds, if it is one of unlearning's."""
    records = _records(path, [*COLUMNS, *CASE_COLUMNS])
    names = {name for record in records for name, _ in named_values(record)}
    if names & {"old_prompt", "step1", "target_new", "requested_rewrite", "src", "labels"}:
        return None
    if "choices" in names:
        return MultipleChoice
    is_text = any(isinstance(record, str) for record in records)
    return Sample if is_text or names & {"question", "text"} else None


def spread(items: list[Any], most: int | None) -> list[Any]:
    """At most so many items, evenly from all of them."""
    if most is None or len(items) <= most:
        return items
    return [items[index * len(items) // most] for index in range(most)]
