"""Reading users' files within limits."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .errors import InputError
from .literals import parse_json
from .tables import find_header, parse_table
from .text import MAX_TEXT_CHARACTERS

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 512 * 2**20
DEMO_FACTS = Path(__file__).with_name("demo-facts.jsonl")
DEMO_RELATIONS = Path(__file__).with_name("demo-relations.jsonl")
ASIDES = Path(__file__).with_name("asides.txt")
RELATIONS = Path(__file__).with_name("relations.txt")
PROSE = Path(__file__).with_name("prose.txt")


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "easyedit-relation"


def read_text(path: PathLike, max_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        if Path(path).stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from error


def read_paragraphs(path: PathLike) -> list[str]:
    """The lines of a text file that are not blank."""
    paragraphs = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not paragraphs:
        raise InputError(f"{path}: holds no text")
    return paragraphs


def is_prose(path: PathLike, columns: Collection[str]) -> bool:
    """Whether a file holds running text. Spreadsheets save tables as `.txt` too."""
    if not _is_text(path, text := read_text(path)):
        return False
    header = find_header(text, columns)
    lines = [line.strip() for line in text[:MAX_TEXT_CHARACTERS].split("\n") if line.strip()]
    tabbed = 2 * sum("\t" in line for line in lines) > len(lines)
    return not (tabbed or (header and len(header.names) > 1))


def _is_text(path: PathLike, text: str) -> bool:
    is_json = re.match(r'\s*((\[\s*)?{\s*"|\[\s*"(?s:.*)"\s*\]\s*$)', text)
    return Path(path).suffix.lower() in (".txt", ".raw") and not is_json


def read_records(
    path: PathLike, columns: Collection[str] = (), max_bytes: int = MAX_FILE_BYTES
) -> list[Any]:
    """The records of JSON Lines, of a JSON list, or of a table with some of these columns."""
    text = read_text(path, max_bytes)
    if Path(path).suffix.lower() in (".csv", ".tsv") or _is_text(path, text):
        records: list[Any] = parse_table(text, path, columns)
    elif text.lstrip().startswith("["):
        records = _parse(text, path, first_line=1)
    else:
        lines = enumerate(text.split("\n"), 1)
        records = [_parse(line, path, number) for number, line in lines if line.strip()]
    if not records:
        raise InputError(f"{path}: holds no records")
    return records


def _parse(text: str, path: PathLike, first_line: int) -> Any:
    try:
        return parse_json(text)
    except InputError as error:
        where = path if "\n" in text.strip() else f"{path}, line {first_line}"
        raise InputError(f"{where}: {error}") from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}: not JSON ({error.msg}); "
            "expected one object a line, or one list"
        ) from error
    except RecursionError as error:
        raise InputError(f"{path}, line {first_line}: nested too deeply") from error
