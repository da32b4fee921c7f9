"""Reaching into EasyEdit, with a clear error where it is absent or has changed."""

import os
import random
import sys
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.errors import InputError
from ..methods.hparams import imported_hosts

TESTED_COMMIT = "14cea82"
NOT_FOUND = "EasyEdit was not found; set EASYEDIT_HOME to a checkout of it"


def find_host() -> bool:
    """Look on the path, in `EASYEDIT_HOME`, then in the current folder, which joins the path."""
    home = Path(os.environ.get("EASYEDIT_HOME", ".")).resolve()
    if find_spec("easyeditor") is None and (home / "easyeditor").is_dir():
        sys.path.append(str(home))
    return find_spec("easyeditor") is not None


def import_host() -> list[str]:
    """The names of EasyEdit's package. It is imported, unless the program has done so."""
    if not imported_hosts():
        if not find_host():
            raise InputError(NOT_FOUND)
        try:
            import_module("easyeditor")
        except ImportError as error:
            raise InputError(f"EasyEdit does not import in this environment: {error}") from error
    return imported_hosts()


def need(name: str, package: str | None = None) -> Any:
    """The host's `module:attribute.path`, where the module is relative to its package.

    Each name that the package is imported under is a separate copy. By default, take the first.
    """
    package = package or import_host()[0]
    module, _, path = name.partition(":")
    try:
        return reduce(getattr, filter(None, path.split(".")), import_module(f"{package}.{module}"))
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"this EasyEdit has no {package}.{name.replace(':', '.')}, which the plugin needs; "
            f"it was tested with commit {TESTED_COMMIT}"
        ) from error


def seed_host(seed: int) -> None:
    """The host draws from the global generators."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)
