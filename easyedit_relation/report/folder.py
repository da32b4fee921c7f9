"""The folder that a result goes into."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data.errors import InputError
from ..data.files import PathLike

REPORT_FILE, PAGE_FILE = "report.json", "report.html"
#: The state of a run of `edit` that has not ended.
CHECKPOINT_FILE = "unfinished.safetensors"
#: All that an edit or its scoring may write. The report comes last, so it marks a whole result.
RESULTS = (
    "adapter",
    "model",
    "edit.safetensors",
    "comparison.md",
    "comparison.json",
    PAGE_FILE,
    REPORT_FILE,
)


def check_free(
    folder: Path,
    overwrite: bool,
    results: Sequence[str] = RESULTS,
    *,
    inputs: Iterable[PathLike] = (),
) -> None:
    for source in inputs:
        for name in results:
            if Path(source).exists() and Path(source).resolve().is_relative_to(
                (folder / name).resolve()
            ):
                raise InputError(f"{folder}: saving would replace {source}, which is an input")
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{folder}: a file is in the way of this folder")
    if not overwrite and (taken := [name for name in results if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {taken[-1]}; name another folder, or overwrite")


@contextmanager
def result_folder(
    folder: Path,
    overwrite: bool,
    results: Sequence[str] = RESULTS,
    *,
    inputs: Iterable[PathLike] = (),
) -> Iterator[Path]:
    """A scratch folder whose contents replace the result in `folder`, once they are all there."""
    check_free(folder, overwrite, results, inputs=inputs)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
        fresh, stale = Path(scratch, "fresh"), Path(scratch, "stale")
        fresh.mkdir()
        stale.mkdir()
        yield fresh
        for source, destination, names in (
            (folder, stale, results[::-1]),
            (fresh, folder, results),
        ):
            for name in names:
                if (source / name).exists():
                    shutil.move(source / name, destination / name)
