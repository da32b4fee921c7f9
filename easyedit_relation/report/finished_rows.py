"""The rows that a comparison has finished so far, kept in a file so that it can be resumed."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..data.scratch import replacing
from .comparison import Row
from .manifest import file_digest, read_stored

FORMAT_VERSION = 1
#: Settings that say where things are, and not what is done.
_PLACES = ("model_name", "stats_dir")


class FinishedRows:
    """`run` is what all rows depend on, and `settings` has those of each method."""

    def __init__(
        self, path: Path | None, run: Mapping[str, Any], settings: Mapping[str, Mapping[str, Any]]
    ) -> None:
        self._path, self._run = path, _digests(run)
        self._settings = {method: _digests(own) for method, own in settings.items()}
        self._rows: dict[str, dict[str, Any]] = {}
        if path and path.exists():
            stored = read_stored(path, FORMAT_VERSION)
            if "run" not in stored:
                raise InputError(f"{path}: not the state of a comparison")
            self._rows = stored["rows"]
            self._check_same("run", stored["run"], self._run)
            for method in self._rows.keys() & self._settings.keys():
                self._check_same(method, self._rows[method]["settings"], self._settings[method])

    def get(self, method: str) -> Row | None:
        return Row(**self._rows[method]["row"]) if method in self._rows else None

    def add(self, row: Row) -> None:
        """A row that failed is not kept, so that it is tried again."""
        if self._path and not row.error:
            self._rows[row.method] = {"settings": self._settings[row.method], "row": asdict(row)}
            state = {"format_version": FORMAT_VERSION, "run": self._run, "rows": self._rows}
            with replacing(self._path) as scratch:
                scratch.write_text(json.dumps(state))

    def _check_same(self, what: str, then: dict[str, str], now: dict[str, str]) -> None:
        if changed := [name for name in then | now if then.get(name) != now.get(name)]:
            raise InputError(
                f"{self._path}: the interrupted {what} differs in {', '.join(changed[:5])}; "
                "give it the same cases and settings, or start afresh"
            )


def _digests(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: hashlib.sha256(repr(_contents(value)).encode()).hexdigest()[:16]
        for name, value in values.items()
        if name not in _PLACES
    }


def _contents(value: Any) -> Any:
    """A file counts by what it holds, so that one that has changed is noticed."""
    if isinstance(value, list | tuple):
        return list(map(_contents, value))
    if isinstance(value, str | os.PathLike):
        return file_digest(Path(value)) if os.path.isfile(value) else str(value)  # noqa: PTH113
    return value
