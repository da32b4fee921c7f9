"""The `--out` folder of a command: checked before a model loads, and written at the end."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..report.folder import CHECKPOINT_FILE, ROWS_FILE, check_free
from ..report.manifest import read_stored
from ..report.unlisted import tensors_of_edit
from .options import inputs, refuse

#: The commands that can be resumed, and the file that each keeps its state in.
_STATES = {"edit": CHECKPOINT_FILE, "compare": ROWS_FILE}


class Out:
    """`results` are the entries that the command may write."""

    def __init__(self, options: Namespace, results: Sequence[str]) -> None:
        self.folder: Path | None = options.out
        #: Where the run keeps its state, if it can be resumed.
        self.state: Path | None = None
        self._results, self._inputs = results, inputs(options)
        self._resumes, self.overwrite = vars(options).get("resume", False), options.overwrite
        if not self.folder:
            refuse(options, ["overwrite"], "needs --out")
            return
        own = "edit" if options.command == "demo" else options.command
        for command, name in _STATES.items():
            if command == own:
                self.state = self.folder / name
            elif _is_state(self.folder / name):
                raise InputError(
                    f"{self.folder} holds an unfinished run of `{command}`; "
                    f"finish it, delete {name}, or name another folder"
                )
        if self.state:
            self._check_state(self.state)
        check_free(self.folder, self.overwrite, results, inputs=self._inputs)

    def start(self) -> Path | None:
        """The file for the run's state, without an earlier run's unless that is resumed."""
        if self.state and not self._resumes:
            self.state.unlink(missing_ok=True)
        return self.state

    def save(self, result: Any) -> None:
        """Save a report or a comparison."""
        if self.folder and is_first_process():
            result.save(self.folder, self.overwrite, self._inputs)
            self._end()

    def save_edit(self, session: Any) -> None:
        if self.folder and is_first_process():
            session.save(self.folder, self.overwrite)
            self._end()

    def _end(self) -> None:
        if self.state:
            self.state.unlink(missing_ok=True)

    def _check_state(self, state: Path) -> None:
        if not os.path.lexists(state):
            if self._resumes and state.with_name(self._results[-1]).exists():
                raise InputError(
                    f"{self.folder}: the run has ended, and there is nothing to resume"
                )
        elif not _is_state(state):
            raise InputError(f"{state} is in the way, and is damaged or not the state of a run")
        elif not (self._resumes or self.overwrite):
            raise InputError(f"{self.folder} holds an unfinished run; use --resume, or --overwrite")
        else:
            # The interrupted run was allowed to replace any result that is here.
            self.overwrite = True


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _is_state(path: Path) -> bool:
    if path.is_symlink():
        return False
    if path.name == CHECKPOINT_FILE:
        return bool(tensors_of_edit(path))
    try:
        return "run" in read_stored(path)
    except InputError:
        return False
