"""What a method is asked to do. A request holds nothing that is only there to be scored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from .errors import InputError, explain
from .records import Contexts, Names, Record, Texts, named_values
from .spelling import as_meant
from .text import Name, Text, find_subject


@dataclass(frozen=True)
class Request:
    """Make `prompt` say `target`; for a relation edit, also stop `old_prompt` from saying it."""

    prompt: str
    subject: str
    target: str
    old_prompt: str | None = None
    replacement: str | None = None
    #: The record's position in the user's input, from 1.
    position: int = 1
    #: Passages that state the new fact, for methods that learn from one.
    context: tuple[str, ...] = ()
    #: Whether FE made this request out of an old prompt.
    forgets: bool = False
    #: A second answer, and how far to move from `target` towards it.
    blend: tuple[str, float] | None = None
    #: Other names of the subject.
    aliases: tuple[str, ...] = ()
    #: Further wordings of `prompt` and of `old_prompt`, each of which holds the subject.
    training_prompts: tuple[str, ...] = ()
    old_training_prompts: tuple[str, ...] = ()
    #: Set by FE where the old relation has no successor, so that `target` stands for no answer.
    gone: bool = False

    def __str__(self) -> str:
        return record_name(self.position, self.subject)

    @property
    def answers(self) -> list[tuple[str, float]]:
        """The answers to aim at, with weights that sum to 1."""
        if self.blend is None:
            return [(self.target, 1.0)]
        return [(self.target, 1 - self.blend[1]), self.blend]

    @property
    def prompts(self) -> list[str]:
        return [self.prompt] if self.old_prompt is None else [self.prompt, self.old_prompt]


def record_name(position: int, subject: object) -> str:
    return (
        f"record {position} ({str(subject)!r})"
        if isinstance(subject, str) and subject
        else f"record {position}"
    )


@contextmanager
def naming(record: object) -> Iterator[None]:
    """Put the record's name in front of any complaint about it."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{record}: {explain(error)}") from error
    except InputError as error:
        raise InputError(f"{record}: {error}") from error


class _HostRequest(Record):
    prompt: Text
    subject: Name = ""
    target_new: Name
    old_prompt: Text | None = None
    replacement: Name | None = None
    context: Contexts = ()
    aliases: Names = ()
    training_prompts: Texts = ()
    old_training_prompts: Texts = ()


def parse_request(record: Mapping[str, Any] | Request, position: int = 1) -> Request:
    """A request from EasyEdit's dictionary."""
    if isinstance(record, Request):
        return record
    with naming(record_name(position, dict(named_values(record)).get("subject"))):
        fields = dict(as_meant(_HostRequest.model_validate(record)))
    return Request(target=fields.pop("target_new"), position=position, **fields)


class Screen:
    """Admits the requests of one batch in turn, unless they contradict those already in."""

    def __init__(self) -> None:
        self._asserted: dict[str, tuple[str, Request]] = {}
        self._denied: dict[tuple[str, str], Request] = {}

    def admit(self, request: Request) -> None:
        with naming(request):
            _check_alone(request)
        asserted = {request.prompt: request.target}
        if request.old_prompt and request.replacement:
            asserted[request.old_prompt] = request.replacement

        for prompt, answer in asserted.items():
            rival_answer, rival = self._asserted.get(prompt, (answer, None))
            if rival_answer != answer:
                cause = f"give {prompt!r} two targets, {rival_answer!r} and {answer!r}"
                raise InputError(f"{rival} and {request} {cause}")
            if denier := self._denied.get((prompt, answer)):
                raise _contradiction(denier, request, prompt, answer)
        if request.old_prompt:
            rival_answer, rival = self._asserted.get(request.old_prompt, ("", None))
            if rival and rival_answer == request.target:
                raise _contradiction(rival, request, request.old_prompt, request.target)
            self._denied[request.old_prompt, request.target] = request
        self._asserted.update({prompt: (answer, request) for prompt, answer in asserted.items()})


def check_batch(requests: Sequence[Request]) -> None:
    screen = Screen()
    for request in requests:
        screen.admit(request)


def _check_alone(request: Request) -> None:
    prompts = [*request.prompts, *request.training_prompts, *request.old_training_prompts]
    for prompt in prompts if request.subject else ():
        find_subject(prompt, request.subject)
    if request.old_prompt == request.prompt:
        raise InputError("the old and the new prompt are the same")
    if request.replacement and not request.old_prompt:
        raise InputError("a replacement needs an old prompt")
    if request.old_training_prompts and not request.old_prompt:
        raise InputError("old_training_prompts need an old prompt")
    if request.aliases and not request.subject:
        raise InputError("aliases need a subject")
    if request.replacement == request.target:
        raise InputError("the replacement is the object that it should replace")


def _contradiction(first: Request, second: Request, prompt: str, answer: str) -> InputError:
    return InputError(
        f"{first} and {second} ask {prompt!r} both to say {answer!r} and to forget it; "
        "put them in separate batches"
    )
