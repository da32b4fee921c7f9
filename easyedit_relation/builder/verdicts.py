"""The rest of stage 4: a person's verdicts on the sample, read back and applied."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..data.cases import RelationCase
from ..data.errors import InputError
from ..data.files import PathLike, read_records
from ..data.records import Record
from ..data.requests import naming
from ..data.text import Name
from .collect import Drop
from .output import Built
from .review import SHOWN

_WRITTEN = {*SHOWN, "neighbours", "old_paraphrases", "new_paraphrases"}
_VERDICTS = {
    **dict.fromkeys(["yes", "y", "keep", "ok", "accept", "true", "1"], True),
    **dict.fromkeys(["no", "n", "drop", "reject", "false", "0"], False),
}


class _Written(RelationCase):
    id: Name = ""
    type: Name = ""


class _Verdict(Record):
    id: Name
    verdict: Any = ""


def apply_verdicts(cases: PathLike, verdicts: PathLike, seed: int = 0) -> Built:
    """The set in `cases`, less those that a person has rejected."""
    records = []
    for position, record in enumerate(read_records(cases), 1):
        with naming(f"{cases}: record {position}"):
            case = _Written.model_validate(record)
            if missing := _WRITTEN - record.keys():
                raise InputError(f"has no {min(missing)}; give the cases.jsonl that `build` wrote")
        records.append(record | case.model_dump(mode="json", include=_WRITTEN))
    stays = read_verdicts(verdicts, {record["id"] for record in records})
    rejected = [record for record in records if not stays.get(record["id"], True)]
    return Built(
        [record for record in records if stays.get(record["id"], True)],
        [
            Drop("a person rejects it", record["subject"], record["new_prompt"])
            for record in rejected
        ],
        {"seed": seed, "sources": [Path(cases).name]},
        counts={"reviewed": len(stays)},
        notes=[f"{1 - len(rejected) / len(stays):.1%} of the reviewed cases were accepted."],
    )


def read_verdicts(path: PathLike, known: Collection[str]) -> dict[str, bool]:
    """Whether each case that has been judged is to stay."""
    verdicts: dict[str, bool] = {}
    for position, record in enumerate(read_records(path, [*SHOWN, "verdict"]), 1):
        with naming(where := f"{path}: record {position}"):
            row = _Verdict.model_validate(record)
        case, verdict = row.id, str(row.verdict).strip()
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
