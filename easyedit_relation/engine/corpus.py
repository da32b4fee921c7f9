"""The text that statistics are taken from: a file, a Hugging Face dataset or the model's own."""

import hashlib
import json
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..data.errors import InputError
from ..data.files import read_paragraphs, read_text
from ..data.scratch import replacing
from .network import Network
from .prompter import Prompter
from .sampling import sample_passages
from .tree import Tokens

SAMPLED = "self-sampled"
PASSAGE_TOKENS = 64
#: Tokens for each dimension of a key. docs/benchmarks.md shows that this is enough.
TOKENS_PER_DIMENSION = 8


@dataclass(frozen=True)
class Corpus:
    #: What the statistics are filed under: the source, and the number of passages.
    name: str
    size: int
    passages: Callable[[], list[Tokens]]


def open_corpus(
    network: Network, prompter: Prompter, source: str | None, size: int | None, samples: Path
) -> Corpus:
    """Passages from `source`, or sampled from the model and kept in the folder `samples`."""
    length = min(PASSAGE_TOKENS, network.window - max(1, len(prompter.opening)))
    wanted = size or -(-TOKENS_PER_DIMENSION * network.key_size // length)

    def cut(texts: Iterable[str]) -> list[Tokens]:
        return list(islice(_passages(prompter, texts, length), wanted))

    if source is None:

        def sampled() -> list[Tokens]:
            path = samples / f"passages-{wanted}x{length}.json"
            if not (texts := _cached_texts(path, wanted)):
                texts = sample_passages(network, prompter, wanted, length)
                with replacing(path) as scratch:
                    scratch.write_text(json.dumps(texts))
            return cut(texts)

        return Corpus(SAMPLED, wanted, sampled)

    if is_dataset_name(source):
        name = "hub-" + source.replace("/", "--").replace(":", "--")
        return Corpus(name, wanted, lambda: cut(_stream(source)))

    paragraphs = read_paragraphs(source)
    digest = hashlib.sha256("\n".join(paragraphs).encode()).hexdigest()[:8]
    random.Random(0).shuffle(paragraphs)
    passages = cut(paragraphs)
    return Corpus(f"{Path(source).stem}-{digest}", len(passages), lambda: passages)


def is_dataset_name(source: str) -> bool:
    """Whether this reads `owner/name` or `owner/name:config`, and not as a path."""
    path = Path(source.partition(":")[0])
    return len(path.parts) == 2 and not path.parent.exists() and path.suffix != ".txt"


def _cached_texts(path: Path, count: int) -> list[str]:
    """There are none if the file is missing or damaged."""
    with suppress(ValueError):
        texts = json.loads(read_text(path))
        if isinstance(texts, list) and list(map(type, texts)) == [str] * count:
            return texts
    return []


def _passages(prompter: Prompter, texts: Iterable[str], length: int) -> Iterator[Tokens]:
    """Running text in passages of `length` tokens. Only the last one may be shorter."""
    pending: Tokens = ()
    for text in texts:
        # A piece at a time, so that a huge document costs no more than is taken from it.
        for start in range(0, len(text), 4096):
            piece = text[start : start + 4096]
            pending += prompter.plain(f" {piece}" if pending and not start else piece)
            while len(pending) >= length:
                yield prompter.opening + pending[:length]
                pending = pending[length:]
    if pending:
        yield prompter.opening + pending


def _stream(source: str) -> Iterator[str]:
    from datasets import load_dataset

    name, _, config = source.partition(":")
    try:
        rows = load_dataset(name, config or None, split="train", streaming=True)
        yield from (row["text"] for row in rows)
    except KeyError as error:
        raise InputError(f"{source}: the dataset has no 'text' column") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: neither a file nor a dataset that loads: {error}") from error
