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

TESTED_COMMIT = "14cea82"


def import_host() -> None:
    """Import EasyEdit from the path, `EASYEDIT_HOME` or the current folder, in that order."""
    if "easyeditor" in sys.modules:
        return
    if find_spec("easyeditor") is None:
        home = Path(os.environ.get("EASYEDIT_HOME", ".")).resolve()
        if not (home / "easyeditor").is_dir():
            raise InputError("EasyEdit was not found; set EASYEDIT_HOME to a checkout of it")
        sys.path.append(str(home))
    try:
        import_module("easyeditor")
    except ImportError as error:
        raise InputError(f"EasyEdit does not import in this environment: {error}") from error


def need(name: str) -> Any:
    """The host's `module:attribute.path`, where the module is relative to `easyeditor`."""
    import_host()
    module, _, path = name.partition(":")
    try:
        return reduce(getattr, filter(None, path.split(".")), import_module(f"easyeditor.{module}"))
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"this EasyEdit has no easyeditor.{name.replace(':', '.')}, which the plugin needs; "
            f"it was tested with commit {TESTED_COMMIT}"
        ) from error


def seed_host(seed: int) -> None:
    """The host draws from the global generators."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)
