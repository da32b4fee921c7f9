"""Context prefixes: text that is put before a prompt, so that an edit holds in any context."""

import math
import sys
from collections.abc import Sequence
from copy import copy

from ..data.requests import Request
from ..engine.prompter import Prompter
from ..engine.workspace import Workspace

#: The number of tokens that `Workspace.prefixes` samples for each.
SAMPLED_LENGTH = 10


def fits(prompter: Prompter, prompt: str, answer: str, prefix: str = "", spare: int = 0) -> bool:
    """Whether the window has room for the prefix, the prompt, the answer and `spare` tokens."""
    unbounded = copy(prompter)
    unbounded.window = sys.maxsize
    encoded = unbounded.encode(prompt, answer=answer, prefix=prefix)
    return len(encoded.prompt) + len(encoded.answer) + spare <= prompter.window


def fitting(prompter: Prompter, request: Request, prefixes: Sequence[str]) -> list[str]:
    """The prefixes, with an empty one in place of each that the request leaves no room for."""
    return [
        prefix if all(fits(prompter, request.prompt, a, prefix) for a, _ in request.answers) else ""
        for prefix in prefixes
    ]


def of_lengths(work: Workspace, groups: Sequence[Sequence[int]], seed: int) -> list[str]:
    """Prefixes as ROME's YAMLs ask for them, in groups of [length in tokens, count]."""
    lengths = [length for length, count in groups for _ in range(count)]
    parts = math.ceil(max(lengths, default=0) / SAMPLED_LENGTH)
    sampled, prompter = work.prefixes(parts * len(lengths), seed) if lengths else [], work.prompter
    texts = ("".join(sampled[i :: len(lengths)]).removesuffix(". ") for i in range(len(lengths)))
    return [
        f"{prompter.decode(prompter.plain(text)[:length])}. "
        for text, length in zip(texts, lengths, strict=True)
    ]
