"""The folder that a result goes into. Only what a run wrote is replaced, and never an input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..data.errors import InputError
from ..data.files import PathLike
from ..data.scratch import (
    FRESH,
    STALE,
    abandoned,
    apply_umask,
    clear_scratch_files,
    scratch_folder,
)
from .manifest import (
    MANIFEST_FILE,
    Manifest,
    entries_of,
    foreign_paths,
    read_manifest,
    write_manifest,
)
from .unlisted import infer_manifest

REPORT_FILE, PAGE_FILE = "report.json", "report.html"
#: The states of runs of `edit` and of `compare` that have not ended.
CHECKPOINT_FILE, ROWS_FILE = "unfinished.safetensors", "unfinished.json"

#: What each kind of result may write. Its last file marks it as whole.
SCORES = (PAGE_FILE, REPORT_FILE)
COMPARISON = (PAGE_FILE, "comparison.md", "comparison.json")
SAVED_EDIT = ("adapter", "model", "edit.safetensors", *SCORES)

_SCRATCH_PREFIX = ".unfinished-"


def check_free(
    folder: Path,
    overwrite: bool,
    results: Sequence[str] = SAVED_EDIT,
    *,
    inputs: Iterable[PathLike] = (),
) -> list[str]:
    """Refuse a folder that cannot take `results`, and name the entries that they would replace.

    `inputs` are the files and folders that the run reads.
    """
    _check_writable(folder)
    recover(folder)
    manifest = _manifest(folder)
    ours = sorted(name for name in entries_of(manifest) if os.path.lexists(folder / name))
    # Any result may take the place of scores, but an edit or a set only gives way to its like.
    if kept := [name for name in ours if name not in (*results, *SCORES, *COMPARISON)]:
        raise InputError(
            f"{folder} holds {kept[-1]}, from another kind of run; name another folder"
        )
    names = list(dict.fromkeys([*ours, *results]))
    _check_inputs([folder / name for name in names], inputs)
    if ours and not overwrite:
        taken = REPORT_FILE if REPORT_FILE in ours else ours[0]
        raise InputError(f"{folder} already holds {taken}; name another folder, or overwrite")
    for name in names:
        for path in foreign_paths(folder, name, manifest):
            raise InputError(
                f"{path} is in the way, and is not as a run of easyedit-relation left it; "
                "move it, or name another folder"
            )
    return ours


@contextmanager
def result_folder(
    folder: Path,
    overwrite: bool,
    results: Sequence[str] = SAVED_EDIT,
    *,
    inputs: Iterable[PathLike] = (),
) -> Iterator[Path]:
    """A scratch folder whose contents replace the result in `folder`, once they are all there."""
    inputs = list(inputs)
    check_free(folder, overwrite, results, inputs=inputs)
    with scratch_folder(folder, _SCRATCH_PREFIX) as scratch:
        fresh, stale = scratch / FRESH, scratch / STALE
        yield fresh
        new = sorted((path.name for path in fresh.iterdir()), key=results.index)
        write_manifest(fresh)
        apply_umask(fresh)
        # Again, because the folder may have changed while a large model was being written.
        old = check_free(folder, overwrite, results, inputs=inputs)
        try:
            stale.mkdir()
            _move([*old[::-1], MANIFEST_FILE], folder, stale)
            _move([*new, MANIFEST_FILE], fresh, folder)
        finally:
            _settle(scratch)


def recover(folder: Path) -> None:
    """Clear what killed runs have left, and put back a result that one was replacing."""
    clear_scratch_files(folder)
    for scratch in abandoned(folder, _SCRATCH_PREFIX):
        _settle(scratch)


def _settle(scratch: Path) -> None:
    """Unless all of the new result has moved in, take it out again and put the old one back."""
    folder, fresh, stale = scratch.parent, scratch / FRESH, scratch / STALE
    if not stale.exists():
        return
    if any(fresh.glob("*")):
        new = read_manifest(fresh) if (fresh / MANIFEST_FILE).exists() else {}
        moved_in = [
            name
            for name in entries_of(new)
            if not (fresh / name).exists() and not any(foreign_paths(folder, name, new))
        ]
        _move(moved_in, folder, fresh)
        old = [path.name for path in stale.iterdir()]
        if taken := [name for name in old if os.path.lexists(folder / name)]:
            raise InputError(
                f"{stale} holds the result that a killed run was replacing; "
                f"move {folder / taken[0]} away to have it put back, or delete {scratch}"
            )
        _move(old, stale, folder)
    # Inside `fresh`, it is deleted with the scratch folder.
    fresh.mkdir(exist_ok=True)
    stale.rename(fresh / STALE)


def _move(names: Iterable[str], source: Path, destination: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(destination / name)


def _manifest(folder: Path) -> Manifest:
    return read_manifest(folder) if (folder / MANIFEST_FILE).exists() else infer_manifest(folder)


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{folder}: a file is in the way of this folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{folder}: cannot write in {nearest}")


def _check_inputs(replaced: Sequence[Path], inputs: Iterable[PathLike]) -> None:
    for source in map(Path, filter(os.path.exists, inputs)):
        # A model's folder may be made of links to files that lie elsewhere.
        links = filter(Path.is_symlink, source.glob("*")) if source.is_dir() else ()
        for path in (source, *links):
            for entry in filter(Path.exists, replaced):
                if path.resolve().is_relative_to(entry.resolve()):
                    raise InputError(
                        f"{entry} would be replaced, but this run reads {source}; "
                        "name another folder"
                    )
