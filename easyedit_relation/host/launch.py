"""Running an unmodified EasyEdit script with our methods."""

import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..methods.table import method_of
from .access import need
from .plugin import register


def launch(script: Path, arguments: Sequence[str]) -> None:
    """Run the script as Python would. Whatever loader it picks hands our YAMLs to us."""
    if not script.is_file():
        raise InputError(f"{script}: no such script")
    folder = script.resolve().parent
    checkout = [str(home) for home in (folder, *folder.parents) if (home / "easyeditor").is_dir()]
    sys.path[:0] = [str(folder), *checkout[:1]]
    sys.argv = [str(script), *arguments]
    register()
    for loader in need("util.hparams:HyperParams").__subclasses__():
        if hasattr(loader, "from_hparams"):
            loader.from_hparams = staticmethod(_dispatching(loader.from_hparams))
    runpy.run_path(str(script), run_name="__main__")


def _dispatching(original: Callable[[str], Any]) -> Callable[[str], Any]:
    def from_hparams(hparams_name_or_path: str) -> Any:
        method: type[Any] | None = None
        # A file that we cannot read is the host's to load or to complain about.
        with suppress(InputError):
            method = method_of(hparams_name_or_path)
        return (method.from_hparams if method else original)(hparams_name_or_path)

    return from_hparams
