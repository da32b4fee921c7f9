"""Stage 4: a sample for a person to judge in a spreadsheet, and the verdicts read back."""

import math
import random
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..data.files import PathLike, read_records
from ..data.tables import write_table

SHARE = 0.3
SHOWN = ("id", "type", "subject", "object", "old_prompt", "new_prompt")
_VERDICTS = {
    **dict.fromkeys(["yes", "y", "keep", "ok", "accept", "true", "1"], True),
    **dict.fromkeys(["no", "n", "drop", "reject", "false", "0"], False),
}


def write_sample(path: Path, cases: Sequence[dict[str, Any]], seed: int) -> None:
    chosen = random.Random(seed).sample(range(len(cases)), math.ceil(SHARE * len(cases)))
    rows = ({name: cases[index][name] for name in SHOWN} for index in sorted(chosen))
    write_table(path, [*SHOWN, "verdict", "comment"], rows)


def read_verdicts(path: PathLike, known: Collection[str]) -> dict[str, bool]:
    """Whether each case that has been judged is to stay."""
    verdicts: dict[str, bool] = {}
    for position, row in enumerate(read_records(path, [*SHOWN, "verdict"]), 1):
        where, case, verdict = f"{path}: record {position}", row.get("id"), row.get("verdict", "")
        if case not in known:
            raise InputError(f"{where}: no case has the id {case!r}")
        if not verdict:
            continue
        if (stays := _VERDICTS.get(verdict.lower())) is None:
            raise InputError(f"{where}: the verdict {verdict!r} is neither yes nor no")
        if verdicts.setdefault(case, stays) != stays:
            raise InputError(f"{where}: {case} has both verdicts")
    if not verdicts:
        raise InputError(f"{path}: holds no verdicts; put yes or no in the column `verdict`")
    return verdicts
