"""Every request that a model has been given, and which of them later ones have superseded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from textwrap import shorten

from ..data.requests import Request


@dataclass(frozen=True)
class Edit:
    """A request, with all that is needed to check it again."""

    request: Request
    #: The method's name on the command line.
    method: str
    #: Whether the method also stops the old prompt from giving the object.
    forgets: bool = False
    #: Set where the request was unlearned: the length of the pieces that its text was cut into.
    passage_tokens: int | None = None
    #: None where an earlier release did not record it.
    use_chat_template: bool | None = None
    #: Whether the model fulfilled the request just after its batch.
    took: bool = True
    #: Its place among all the model's edits, from 1.
    id: int = 0

    def __str__(self) -> str:
        text = shorten(self.request.prompt or self.request.target, 80, placeholder="...")
        return f"edit {self.id} ({self.method}, {text!r})"

    @property
    def unlearns(self) -> bool:
        return self.passage_tokens is not None

    @property
    def statements(self) -> list[tuple[str, str, bool]]:
        """Prompts, each with an answer and whether it is to be given. The main one is first."""
        request = self.request
        statements = [(request.prompt, request.target, not self.unlearns)]
        if request.old_prompt:
            statements.append((request.old_prompt, request.target, False))
            if request.replacement:
                statements.append((request.old_prompt, request.replacement, True))
        return statements

    @property
    def topics(self) -> set[str]:
        """What another edit must share with this one to supersede it. Running text is its own."""
        return {prompt or answer for prompt, answer, _ in self.statements}

    def left_by(self, later: "Edit") -> "Edit | None":
        """What still stands of this edit after a later one."""
        main, *old = (
            any(_contradict(own, other) for other in later.statements) for own in self.statements
        )
        repeated = set(self.statements) <= set(later.statements) and later.forgets >= self.forgets
        if main or repeated:
            return None
        if any(old):
            request = replace(
                self.request, old_prompt=None, replacement=None, old_training_prompts=()
            )
            return replace(self, request=request)
        return self


def _contradict(first: tuple[str, str, bool], second: tuple[str, str, bool]) -> bool:
    (prompt, answer, given), (other_prompt, other_answer, other_given) = first, second
    return prompt == other_prompt and (
        given != other_given if answer == other_answer else given and other_given
    )


@dataclass(frozen=True)
class EditLog:
    #: Every edit as it was asked for, in order.
    made: tuple[Edit, ...] = ()
    #: By id, those that stand. One whose old prompt was edited later has lost its old prompt.
    held: Mapping[int, Edit] = field(default_factory=dict)
    _by_topic: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def extended(self, edits: Iterable[Edit]) -> "EditLog":
        added = [replace(edit, id=id) for id, edit in enumerate(edits, len(self.made) + 1)]
        held, by_topic = dict(self.held), dict(self._by_topic)
        for edit in added:
            for topic in edit.topics:
                standing = [id for id in by_topic.get(topic, ()) if id in held]
                for id in standing:
                    if rest := held[id].left_by(edit):
                        held[id] = rest
                    else:
                        del held[id]
                by_topic[topic] = (*standing, edit.id)
            held[edit.id] = edit
        return EditLog((*self.made, *added), held, by_topic)
