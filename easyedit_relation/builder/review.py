"""Stage 4: a sample for a person to judge in a spreadsheet."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.tables import write_table

SHARE = 0.3
SHOWN = ("id", "type", "subject", "object", "old_prompt", "new_prompt")


def write_sample(path: Path, cases: Sequence[dict[str, Any]], seed: int) -> None:
    chosen = random.Random(seed).sample(range(len(cases)), math.ceil(SHARE * len(cases)))
    rows = ({name: cases[index][name] for name in SHOWN} for index in sorted(chosen))
    write_table(path, [*SHOWN, "verdict", "comment"], rows)
