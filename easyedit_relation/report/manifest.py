"""The list of the files that a run wrote into a result folder. Only these are ever replaced."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..data.files import read_text

MANIFEST_FILE = ".easyedit-relation.json"
FORMAT_VERSION = 1

#: The digest of each file, by its path within the folder.
Manifest = dict[str, str]


def manifest_of(folder: Path, files: Iterable[Path]) -> Manifest:
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def write_manifest(folder: Path) -> None:
    """List every file in a folder that holds nothing but a new result."""
    files = manifest_of(folder, sorted(filter(Path.is_file, folder.rglob("*"))))
    text = json.dumps({"format_version": FORMAT_VERSION, "files": files}, indent=1)
    (folder / MANIFEST_FILE).write_text(text, encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    return read_stored(folder / MANIFEST_FILE, FORMAT_VERSION)["files"]


def read_stored(path: Path, version: int | None = None) -> dict[str, Any]:
    """One of the JSON files that a run writes, optionally only in one version of its format."""
    try:
        stored = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: damaged or truncated ({error})") from error
    if not (isinstance(stored, dict) and "format_version" in stored):
        raise InputError(f"{path}: not written by easyedit-relation")
    if version and (found := stored["format_version"]) != version:
        raise InputError(f"{path}: format version {found}; this release reads {version}")
    return stored


def entries_of(manifest: Manifest) -> set[str]:
    """The files and folders that lie directly in the result folder."""
    return {path.partition("/")[0] for path in manifest}


def foreign_paths(folder: Path, name: str, manifest: Manifest) -> Iterator[Path]:
    """All that is at or under `name` and is not as a run wrote it. No run writes a link."""
    path = folder / name
    if path.is_symlink():
        yield path
    elif path.is_dir() and any(listed.startswith(f"{name}/") for listed in manifest):
        for child in sorted(path.iterdir()):
            yield from foreign_paths(folder, f"{name}/{child.name}", manifest)
    elif path.is_dir() or (path.exists() and not _is_listed(path, manifest.get(name))):
        yield path


def _is_listed(path: Path, digest: str | None) -> bool:
    return digest is not None and file_digest(path) == digest


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()
