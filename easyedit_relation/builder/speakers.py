"""Models that the builder asks: a local one, or one behind an OpenAI-compatible server."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cached_property
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from .replies import Reply, ReplyCache, Suffices, Unanswered

RETRIES, TIMEOUT_SECONDS = 5, 300
#: A local model's replies are saved after every so many.
LOCAL_BATCH = 64
#: A prompt is asked so many times, with so many times the room after each cut reply.
ATTEMPTS, GROWTH = 3, 8
#: So many prompts in a row without an answer suggest that the model is at fault, and not they.
SUSPICIOUS_MISSES = 8
MAX_CAUSE_CHARACTERS = 500
_GO_ON = "The replies so far are kept; run the same command to go on"


class Speaker:
    """Each whole reply is kept in a file, so a run that is started again asks only for the rest."""

    #: The most tokens that a reply is given.
    most_room: int

    def __init__(self, model: str, cache: Path, url: str = "") -> None:
        self.model, self.url, self._cache = model, url, ReplyCache(cache, model, url)
        self._answerable, self._misses = "", 0

    def ask(
        self, prompts: Sequence[str], max_tokens: int, suffices: Suffices = lambda text: False
    ) -> list[str | Unanswered]:
        """Each prompt's answer, without any thoughts. A cut one counts only if it `suffices`."""
        kept = {prompt: self._cache.get(prompt, max_tokens, suffices) for prompt in prompts}
        missing = [prompt for prompt, answer in kept.items() if not answer]
        fresh = self._answer(missing, max_tokens, suffices)
        answers = {prompt: kept[prompt] or fresh[prompt] for prompt in prompts}
        self._answerable = next(
            (prompt for prompt, own in answers.items() if isinstance(own, str)), self._answerable
        )
        for prompt in missing:
            self._misses = self._misses + 1 if isinstance(fresh[prompt], Unanswered) else 0
        if self._misses >= SUSPICIOUS_MISSES:
            self._check_alive(fresh[missing[-1]], max_tokens)
        return [answers[prompt] for prompt in prompts]

    def _answer(
        self, prompts: list[str], max_tokens: int, suffices: Suffices
    ) -> dict[str, str | Unanswered]:
        answers: dict[str, str | Unanswered] = {}
        rooms = dict.fromkeys(prompts, max_tokens)
        for _ in range(ATTEMPTS):
            asked, rooms = rooms, {}
            for prompt, reply in self._complete(asked):
                if reply.refusal:
                    answers[prompt] = Unanswered("refuses the prompt", reply.refusal)
                elif reply.answer and (not reply.cut or suffices(reply.answer)):
                    answers[prompt] = reply.answer
                    self._cache.put(prompt, max_tokens, reply.answer)
                elif reply.cut:
                    answers[prompt] = Unanswered("does not finish", f"in {asked[prompt]} tokens")
                    if asked[prompt] < self.most_room:
                        rooms[prompt] = min(GROWTH * asked[prompt], self.most_room)
                else:
                    answers[prompt], rooms[prompt] = Unanswered("gives no reply"), asked[prompt]
        return answers

    def _check_alive(self, last: Any, max_tokens: int) -> None:
        """Stop, unless the model still takes a prompt that it has answered before."""
        control = {self._answerable: max_tokens} if self._answerable else {}
        if not any(reply.answer or reply.cut for _, reply in self._complete(control)):
            cause = last.about(f"{last.reason}, {self._misses} times in a row")
            raise InputError(f"{self.model} {cause}. {_GO_ON}")
        self._misses = 0

    def _complete(self, rooms: dict[str, int]) -> Iterator[tuple[str, Reply]]:
        """A reply to each prompt, of at most so many tokens, in any order."""
        raise NotImplementedError


class LocalSpeaker(Speaker):
    most_room = 512

    def _complete(self, rooms: dict[str, int]) -> Iterator[tuple[str, Reply]]:
        from ..engine.generation import generate

        for batch in _batches(list(rooms), LOCAL_BATCH):
            (network, prompter), encoded = self.opened, {}
            for prompt in batch:
                try:
                    encoded[prompt] = prompter.encode(prompt).prompt
                except InputError as error:
                    yield prompt, Reply(refusal=str(error)[-MAX_CAUSE_CHARACTERS:])
            ends = prompter.special_tokens
            with network.frozen():
                replies = generate(
                    network,
                    list(encoded.values()),
                    [rooms[prompt] for prompt in encoded],
                    lambda _, tokens, ends=ends: tokens[-1] in ends,  # type: ignore[misc]
                )
            for prompt, reply in zip(encoded, replies, strict=True):
                yield prompt, Reply(prompter.decode(reply.tokens), reply.tokens[-1] not in ends)

    @cached_property
    def opened(self) -> tuple[Any, Any]:
        from ..engine.loading import open_model

        return open_model(self.model, use_chat_template=None)


class ServerSpeaker(Speaker):
    most_room = 16_384

    def __init__(self, model: str, cache: Path, url: str, key_names: Sequence[str], workers: int):
        """The key is in the first of the environment variables `key_names` that is set."""
        super().__init__(model, cache, url)
        try:
            import openai
        except ImportError as error:
            raise InputError("a server needs `pip install openai`") from error
        self._key = next(filter(None, map(os.environ.get, key_names)), None)
        self._client = openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=RETRIES, timeout=TIMEOUT_SECONDS
        )
        self._workers = workers
        #: The options that the server has said it does not take, as reasoning models do.
        self._rejected: set[str] = set()

    def _complete(self, rooms: dict[str, int]) -> Iterator[tuple[str, Reply]]:
        from openai import OpenAIError

        pool = ThreadPoolExecutor(self._workers)
        try:
            calls = {pool.submit(self._call, prompt, rooms[prompt]): prompt for prompt in rooms}
            for call in as_completed(calls):
                yield calls[call], call.result()
        except OpenAIError as error:
            cause = self._cause(error).rstrip(".")
            raise InputError(f"{self.model}: the server failed: {cause}. {_GO_ON}") from None
        finally:
            pool.shutdown(cancel_futures=True)

    def _call(self, prompt: str, room: int) -> Reply:
        from openai import APIStatusError

        options = {
            "max_completion_tokens" if "max_tokens" in self._rejected else "max_tokens": room
        }
        options |= {} if "temperature" in self._rejected else {"temperature": 0}
        messages: Any = [{"role": "user", "content": prompt}]
        try:
            completion = self._client.chat.completions.create(
                model=self.model, messages=messages, extra_body=options
            )
        except json.JSONDecodeError:
            return Reply()
        except APIStatusError as error:
            if not _concerns_the_call(error.status_code, cause := self._cause(error)):
                raise
            if rejected := _unsupported(cause) & options.keys():
                self._rejected |= rejected
                return self._call(prompt, room)
            return Reply(refusal=cause)
        return _reply_in(completion)

    def _cause(self, error: Any) -> str:
        """From the body, which the client's own message may leave out."""
        status = getattr(error, "status_code", None)
        cause = f"HTTP {status}: {error.body}" if status else str(error)
        # Some servers quote the key that they refuse.
        return (cause.replace(self._key, "[key]") if self._key else cause)[:MAX_CAUSE_CHARACTERS]


def _concerns_the_call(status: int, message: str) -> bool:
    """Whether another call might succeed. 403 is either a wrong key or a filter's verdict."""
    is_filtered = status == 403 and re.search("moderat|flagged|content.(filter|policy)", message)
    return status in (400, 413, 422, 451) or bool(is_filtered)


def _unsupported(message: str) -> set[str]:
    """A message about a prompt that is too long names `max_tokens` too."""
    if re.search("too (large|long)|exceed|context|at most", message, re.I):
        return set()
    return {name for name in ("max_tokens", "temperature") if name in message}


def _reply_in(completion: Any) -> Reply:
    """The client checks nothing, so any part may be missing."""
    choice = next(iter(getattr(completion, "choices", None) or ()), None)
    message, ending = getattr(choice, "message", None), getattr(choice, "finish_reason", None)
    content = getattr(message, "content", None) or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    filtered = "its content filter stopped the reply" * (ending == "content_filter")
    reply = Reply(content, ending == "length", getattr(message, "refusal", None) or filtered)
    # Thoughts that never end were cut, whatever the server says.
    return (
        Reply(content, cut=True) if content.count("<think>") > content.count("</think>") else reply
    )


def _batches(items: list[str], size: int) -> Iterator[list[str]]:
    return (items[start : start + size] for start in range(0, len(items), size))
