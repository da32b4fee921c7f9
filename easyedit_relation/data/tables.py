"""CSV and TSV, as spreadsheets save them and as they will open them."""

import csv
import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from .errors import InputError
from .text import MAX_TEXT_CHARACTERS

DELIMITERS = ",;\t"
MAX_TITLE_ROWS = 20


def field_name(heading: object) -> str:
    """A key or a heading as people type it, in the spelling of our fields."""
    name = "_".join(str(heading).lower().replace("-", " ").split())
    return "neighbours" if name == "neighbors" else name


def parse_table(text: str, path: object, known: Collection[str]) -> list[dict[str, str]]:
    """The rows below the header: the first row that holds two of the `known` names."""
    opening = text[:MAX_TEXT_CHARACTERS].split("\n")[: MAX_TITLE_ROWS + 1]
    for skipped, line in enumerate(opening):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if len({field_name(cell) for cell in cells} & set(known)) >= 2:
                body = text.split("\n", skipped)[-1]
                return _rows(body, delimiter, path, skipped)
    raise InputError(
        f"{path}: no header in the first {MAX_TITLE_ROWS + 1} lines; it needs at least two of "
        f"{', '.join(sorted(known))}, with commas, semicolons or tabs between them"
    )


def _rows(body: str, delimiter: str, path: object, skipped: int) -> list[dict[str, str]]:
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    records = []
    try:
        header = list(map(field_name, next(reader)))
        for name in (name for name in header if name and header.count(name) > 1):
            raise csv.Error(f"the column {name!r} is there twice")
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells) or list(map(field_name, cells)) == header:
                continue
            if any(cells[len(header) :]):
                raise csv.Error(f"more cells than headings; put quotes round any {delimiter!r}")
            records.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
    except csv.Error as error:
        raise InputError(f"{path}, line {skipped + reader.line_num}: {error}") from error
    return records


def write_table(path: Path, header: Sequence[str], rows: Iterable[Mapping[str, str]]) -> None:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, header)
        writer.writeheader()
        writer.writerows({name: _as_text(cell) for name, cell in row.items()} for row in rows)


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from reading a formula, a number or a date."""
    risky = cell.lstrip().startswith(tuple("=+-@0123456789")) or cell.startswith(("\t", "\r"))
    return f"'{cell}" if risky else cell
