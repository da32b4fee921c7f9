"""Scratch folders, in which files are written before they take their place.

A run holds a lock on its scratch folder, which the system releases however the run ends. That is
how a later run tells what a killed run has left from what a live one is still writing.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

#: A scratch folder holds its lock, the files being written, and those that they replace.
_LOCK, FRESH, STALE = "lock", "fresh", "stale"
_FILE_PREFIX = ".scratch-"


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A locked folder with an empty `FRESH` in it. It outlives the run only with a `STALE`."""
    scratch = parent / f"{prefix}{uuid4().hex}"
    try:
        with _system_errors(parent):
            scratch.mkdir(parents=True)
            with FileLock(scratch / _LOCK):
                (scratch / FRESH).mkdir()
                yield scratch
    finally:
        if not (scratch / STALE).exists():
            shutil.rmtree(scratch, ignore_errors=True)


def abandoned(parent: Path, prefix: str) -> Iterator[Path]:
    """The scratch folders of runs that have died. Each is deleted when the caller is done."""
    for scratch in parent.glob(f"{prefix}*"):
        # A folder that is locked, or that we may not open, is somebody else's.
        with suppress(OSError):
            contents = {path.name for path in scratch.iterdir()} - {_LOCK}
            if contents and contents <= {FRESH, STALE} and not scratch.is_symlink():
                with FileLock(scratch / _LOCK, timeout=0):
                    yield scratch
                shutil.rmtree(scratch)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` only once it is whole."""
    clear_scratch_files(path.parent)
    with scratch_folder(path.parent, _FILE_PREFIX) as scratch:
        file = scratch / FRESH / path.name
        yield file
        apply_umask(file.parent)
        file.replace(path)


def clear_scratch_files(folder: Path) -> None:
    """Delete what killed runs were writing through `replacing`."""
    for _ in abandoned(folder, _FILE_PREFIX):
        pass
    # Release 0.2.0 wrote them without a folder.
    for path in folder.glob(f".{'[0-9a-f]' * 32}.*"):
        with suppress(OSError):
            path.unlink()


def apply_umask(folder: Path) -> None:
    """Give the files of a new folder the user's permissions, where safetensors gives 0600."""
    mode = folder.stat().st_mode & 0o666
    for path in filter(Path.is_file, folder.rglob("*")):
        # Some mounted file systems have no permissions to set.
        with suppress(OSError):
            path.chmod(mode)


@contextmanager
def _system_errors(folder: Path) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into an OSError that names the folder."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            raise OSError(error.errno, error.strerror, str(folder)) from error
        raise
    except Exception as error:
        # safetensors and tokenizers give the system's error only as text.
        if code := re.search(r"\(os error (\d+)\)|Os \{ code: (\d+)", str(error)):
            number = int(code[1] or code[2])
            raise OSError(number, os.strerror(number), str(folder)) from error
        raise
