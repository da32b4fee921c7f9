"""Recognising a result that has no manifest, as those of 0.1.0 and 0.2.0, by its contents."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ..data.errors import InputError
from ..data.files import read_records, read_text
from .manifest import Manifest, manifest_of, read_stored

_PACKAGE = "easyedit-relation"
_ADAPTER = ("adapter_config.json", "adapter_model.safetensors")
#: What `save_pretrained` writes for a model and its tokenizer.
_MODEL = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
    "vocab.json",
    "merges.txt",
)


def infer_manifest(folder: Path) -> Manifest:
    patterns = [*_saved_edit(folder), *_reports(folder)]
    files = (path for pattern in patterns for path in folder.glob(pattern))
    return manifest_of(folder, filter(Path.is_file, files))


def tensors_of_edit(path: Path) -> list[str]:
    """The names in a saved edit or in the state of a run. Any other file has none."""
    with suppress(OSError, SafetensorError), safe_open(path, "np") as stored:
        if {"format_version", "model_fingerprint"} <= (stored.metadata() or {}).keys():
            return list(stored.keys())
    return []


def _saved_edit(folder: Path) -> Iterator[str]:
    if names := tensors_of_edit(folder / "edit.safetensors"):
        yield "edit.safetensors"
        # A low-rank change has two factors for each matrix, and went into an adapter.
        sides = [name.rpartition(":")[2] for name in names if name.startswith("delta:")]
        if sides.count("left") == sides.count("right"):
            yield from (f"adapter/{name}" for name in _ADAPTER)
        else:
            yield from (f"model/{name}" for name in _MODEL)


def _reports(folder: Path) -> Iterator[str]:
    for name, companions in (("report.json", ()), ("comparison.json", ("comparison.md",))):
        with suppress(InputError):
            stored = read_stored(folder / name)
            if _PACKAGE not in (stored.get("versions") or ()):
                continue
            yield from (name, *companions)
            if stored.get("method") == "build":
                yield from _built_set(folder)
            # The page lists the versions too. 0.1.0 wrote none.
            if _PACKAGE in read_text(folder / "report.html"):
                yield "report.html"


def _built_set(folder: Path) -> Iterator[str]:
    yield from ("cases.jsonl", "paired.json")
    with suppress(InputError):
        rows = read_records(folder / "review.csv", ("id", "verdict", "comment"))
        # Once a person has written in it, it is theirs.
        if not any(row.get("verdict") or row.get("comment") for row in rows):
            yield "review.csv"
