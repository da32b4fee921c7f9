"""CSV and TSV, as spreadsheets save them and as they will open them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .text import MAX_TEXT_CHARACTERS, clean
from .values import Cell, numeral

DELIMITERS = ",;\t"
MAX_TITLE_ROWS = 20
#: The delimiter of a table with one column, whose commas are text.
_NO_DELIMITER = "\x1f"
_QUOTE_ADVICE = "a cell that holds a quote needs quotes round it, and that quote doubled"


def field_name(heading: object) -> str:
    """A key or a heading as people type it, in the spelling of our fields."""
    name = "_".join(clean(str(heading)).lower().replace("-", " ").split())
    return "neighbours" if name == "neighbors" else name


@dataclass(frozen=True)
class Header:
    #: The number of lines above it.
    titles: int
    delimiter: str
    names: list[str]


def find_header(text: str, known: Collection[str]) -> Header | None:
    """The first row that holds two of the `known` names; failing that, the known name `text`."""
    opening = text[:MAX_TEXT_CHARACTERS].split("\n")[: MAX_TITLE_ROWS + 1]
    rows = [
        Header(titles, delimiter, list(map(field_name, row)))
        for titles, line in enumerate(opening)
        for delimiter in [d for d in DELIMITERS if d in line] or [_NO_DELIMITER]
        for row in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    found = [row for row in rows if len({*row.names} & {*known}) >= 2]
    found += [row for row in rows if "text" in {*row.names} & {*known}]
    return next(iter(found), None)


def parse_table(text: str, path: object, known: Collection[str]) -> list[dict[str, str]]:
    """The rows below the header."""
    if not (header := find_header(text, known)):
        raise InputError(
            f"{path}: no header in the first {MAX_TITLE_ROWS + 1} lines; it needs at least two of "
            f"{', '.join(sorted({*known}))}, with commas, semicolons or tabs between them"
        )
    body = text.split("\n", header.titles)[-1]
    reader = csv.reader(
        io.StringIO(body), delimiter=header.delimiter, skipinitialspace=True, strict=True
    )
    records, lines_read = [], 0
    try:
        for name in (name for name in header.names if name and header.names.count(name) > 1):
            raise InputError(f"the column {name!r} is there twice")
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and list(map(field_name, cells)) != header.names:
                records.append(_record(cells, header))
            lines_read = reader.line_num
    except (csv.Error, InputError) as error:
        advice = f"; {_QUOTE_ADVICE}" * (isinstance(error, csv.Error) and "expected" in str(error))
        line = header.titles + lines_read + 1
        raise InputError(f"{path}, line {line}: {error}{advice}") from error
    for name in filter(None, header.names):
        _restore_integers(records, name, body)
    return records


def _record(cells: list[str], header: Header) -> dict[str, str]:
    if any(cells[len(header.names) :]):
        raise InputError(f"more cells than headings; put quotes round any {header.delimiter!r}")
    for column, (name, cell) in enumerate(zip(header.names, cells, strict=False), 1):
        # pandas and R number their rows in a first column that has no heading.
        if cell and not name and not (column == 1 and cell.isdigit()):
            raise InputError(f"the cell {cell!r:.40} in column {column} has no heading")
        if _holds_rows(cell, column, header):
            raise InputError(
                f"the quote before {cell!r:.30} closes only on a later line, and takes in the "
                f"rows between; {_QUOTE_ADVICE}. If this is one cell, give the records as JSON"
            )
    return {name: Cell(cell) for name, cell in zip(header.names, cells, strict=False) if name}


def _holds_rows(cell: str, column: int, header: Header) -> bool:
    """Whether a cell's lines have the delimiters of rows, as they do between two stray quotes."""
    lines = [line for line in cell.split("\n") if line.strip()]
    if len(lines) < 2 or '"' in cell:
        return False
    # An indent is no delimiter, nor is a comma of prose or of a number such as 1,000.
    delimiter = "\t" if header.delimiter == "\t" else rf"{header.delimiter}(?! |(?<=\d.)\d{{3}})"
    counts = [len(re.findall(delimiter, line.lstrip())) for line in lines]
    width = len(header.names)
    # The first line would be the end of this row, and the last the start of another.
    ends_fit = counts[0] <= width - column and (counts[-1] > 0 or column == 1)
    in_whole_rows = (len(lines) - 1) * (width - 1)
    return ends_fit and in_whole_rows / 2 < sum(counts) <= in_whole_rows


def _restore_integers(records: list[dict[str, str]], name: str, body: str) -> None:
    """pandas writes 1999 as 1999.0 once its column has had a gap. But 2.0 may be a version."""
    cells = [record.get(name, "") for record in records]
    whole = {cell for cell in cells if re.fullmatch(r"-?\d+\.0", cell)}
    large = {cell for cell in whole if abs(float(cell)) >= 100}
    from_pandas = whole == {*cells} - {""} and (large or "" in cells)
    quoted = {*re.findall(r'"(-?\d+\.0)"', body)} if whole else set()
    integers = large | (whole - quoted if from_pandas else set())
    for record, cell in zip(records, cells, strict=True):
        if cell in integers:
            record[name] = Cell(numeral(cell))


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
