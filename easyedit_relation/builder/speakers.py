"""Models that the builder asks: a local one, or one behind an OpenAI-compatible server."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..data.files import read_text, replacing

RETRIES, TIMEOUT_SECONDS = 5, 300
#: A local model's replies are saved after every so many.
LOCAL_BATCH = 64


class Speaker:
    """Each reply is kept in a file, so a run that is started again asks only for the rest."""

    def __init__(self, model: str, cache: Path, url: str = "") -> None:
        self.model, self.url, self._cache = model, url, cache

    def ask(self, prompts: Sequence[str], max_tokens: int) -> list[str]:
        paths = {prompt: self._path(prompt, max_tokens) for prompt in prompts}
        self._answer([p for p, path in paths.items() if not path.exists()], max_tokens)
        return [json.loads(read_text(paths[prompt])) for prompt in prompts]

    def _answer(self, prompts: list[str], max_tokens: int) -> None:
        raise NotImplementedError

    def _keep(self, prompt: str, max_tokens: int, reply: str) -> None:
        with replacing(self._path(prompt, max_tokens)) as scratch:
            scratch.write_text(json.dumps(reply))

    def _path(self, prompt: str, max_tokens: int) -> Path:
        call = json.dumps([self.model, self.url, prompt, max_tokens])
        return self._cache / f"{hashlib.sha256(call.encode()).hexdigest()}.json"


class LocalSpeaker(Speaker):
    def _answer(self, prompts: list[str], max_tokens: int) -> None:
        from ..engine.generation import generate

        for batch in _batches(prompts, LOCAL_BATCH):
            network, prompter = self.opened
            encoded = [prompter.encode(prompt).prompt for prompt in batch]
            with network.frozen():
                replies = generate(
                    network,
                    encoded,
                    [max_tokens] * len(batch),
                    lambda _, tokens, ends=prompter.special_tokens: tokens[-1] in ends,  # type: ignore[misc]
                )
            for prompt, reply in zip(batch, replies, strict=True):
                self._keep(prompt, max_tokens, prompter.decode(reply.tokens))

    @cached_property
    def opened(self) -> tuple[Any, Any]:
        from ..engine.loading import open_model

        return open_model(self.model, use_chat_template=None)


class ServerSpeaker(Speaker):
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
        self._workers, self._failure = workers, openai.OpenAIError

    def _answer(self, prompts: list[str], max_tokens: int) -> None:
        def call(prompt: str) -> None:
            completion = self._client.chat.completions.create(
                model=self.model,
                messages=[{"role": "user", "content": prompt}],
                max_tokens=max_tokens,
                temperature=0,
            )
            choices = getattr(completion, "choices", None)
            if not choices:
                raise self._failure("the reply holds no completion")
            self._keep(prompt, max_tokens, choices[0].message.content or "")

        try:
            with ThreadPoolExecutor(self._workers) as pool:
                list(pool.map(call, prompts))
        except self._failure as error:
            # Some servers quote the key that they refuse.
            cause = str(error).replace(self._key, "[key]") if self._key else str(error)
            raise InputError(
                f"{self.model}: the server failed: {cause.rstrip('.')}. "
                "The replies so far are kept; run the same command to go on"
            ) from None


def _batches(items: list[str], size: int) -> Iterator[list[str]]:
    return (items[start : start + size] for start in range(0, len(items), size))
