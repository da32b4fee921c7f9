"""Running an unmodified EasyEdit script with our methods."""

import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from ..data.errors import InputError
from ..engine.hooks import swapped
from ..methods.hparams import imported_hosts, is_host
from ..methods.table import method_of
from .access import NOT_FOUND, find_host, need
from .plugin import register


def launch(script: Path, arguments: Sequence[str]) -> None:
    """Run the script as Python would. Whatever loader it picks hands our YAMLs to us."""
    if not script.is_file():
        raise InputError(f"{script}: no such script")
    folder = script.resolve().parent
    checkout = [str(home) for home in (folder, *folder.parents) if (home / "easyeditor").is_dir()]
    sys.path[:0] = [str(folder), *checkout[:1]]
    sys.argv = [str(script), *arguments]
    find_host()
    for package in imported_hosts():
        _equip(package)
    try:
        with swapped(sys, "meta_path", [_HostFinder, *sys.meta_path]):
            runpy.run_path(str(script), run_name="__main__")
    except ModuleNotFoundError as error:
        if error.name == "easyeditor":
            raise InputError(NOT_FOUND) from error
        raise


class _HostFinder:
    """Equips EasyEdit as soon as the script has imported it, under whichever name it does."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if is_host(name) else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                _equip(name)

            vars(spec.loader)["exec_module"] = exec_module
        return spec


def _equip(package: str) -> None:
    register()
    for loader in need("util.hparams:HyperParams", package).__subclasses__():
        if hasattr(loader, "from_hparams"):
            loader.from_hparams = staticmethod(_dispatching(loader.from_hparams))


def _dispatching(original: Callable[[str], Any]) -> Callable[[str], Any]:
    def from_hparams(hparams_name_or_path: str) -> Any:
        method: type[Any] | None = None
        # A file that we cannot read is the host's to load or to complain about.
        with suppress(InputError):
            method = method_of(hparams_name_or_path)
        return (method.from_hparams if method else original)(hparams_name_or_path)

    return from_hparams
