"""The folder that a result goes into."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data.errors import InputError

REPORT_FILE = "report.json"
#: All that a command may write. The report comes last, so it marks a whole result.
RESULTS = (
    "adapter",
    "model",
    "edit.safetensors",
    "comparison.md",
    "comparison.json",
    REPORT_FILE,
)


def check_free(folder: Path, overwrite: bool) -> None:
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{folder}: a file is in the way of this folder")
    if not overwrite and (taken := [name for name in RESULTS if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {taken[-1]}; name another folder, or overwrite")


@contextmanager
def result_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose contents replace the result in `folder`, once they are all there."""
    check_free(folder, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        fresh, stale = Path(scratch, "fresh"), Path(scratch, "stale")
        fresh.mkdir()
        stale.mkdir()
        yield fresh
        for source, destination, names in (
            (folder, stale, RESULTS[::-1]),
            (fresh, folder, RESULTS),
        ):
            for name in names:
                if (source / name).exists():
                    shutil.move(source / name, destination / name)
