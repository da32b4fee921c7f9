"""What a model replies to the builder, and the files in which whole replies are kept."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..data.errors import InputError
from ..data.files import read_text
from ..data.scratch import replacing

FORMAT_VERSION = 1
#: Whether a text has all that its reader needs, whatever would have come after it.
Suffices = Callable[[str], bool]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    #: Whether it ran out of tokens.
    cut: bool = False
    #: The cause, if the prompt was refused.
    refusal: str = ""

    @property
    def answer(self) -> str:
        """The text after a reasoning model's thoughts, which may never have ended."""
        return self.text.rpartition("</think>")[2].partition("<think>")[0].strip()


@dataclass(frozen=True)
class Unanswered:
    #: One of a few phrases, so that they can be counted.
    reason: str
    detail: str = ""

    def about(self, prompt: str) -> str:
        return f"{prompt} ({self.detail})" if self.detail else prompt


@dataclass(frozen=True)
class ReplyCache:
    folder: Path
    model: str
    url: str

    def get(self, prompt: str, max_tokens: int, suffices: Suffices) -> str | None:
        """None also for a file that is damaged, which the next reply then replaces."""
        try:
            kept = json.loads(read_text(self._path(prompt, max_tokens)))
        except (InputError, json.JSONDecodeError):
            return None
        match kept:
            case {"version": version, "reply": str(answer)} if version == FORMAT_VERSION:
                return answer
            # Before it had a version, the file held any reply, even an empty or a cut one.
            case str() if (answer := Reply(kept).answer) and suffices(answer):
                return answer
        return None

    def put(self, prompt: str, max_tokens: int, answer: str) -> None:
        with replacing(self._path(prompt, max_tokens)) as scratch:
            scratch.write_text(json.dumps({"version": FORMAT_VERSION, "reply": answer}))

    def _path(self, prompt: str, max_tokens: int) -> Path:
        call = json.dumps([self.model, self.url, prompt, max_tokens])
        return self.folder / f"{hashlib.sha256(call.encode()).hexdigest()}.json"
