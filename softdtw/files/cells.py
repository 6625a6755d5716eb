"""From the text of a table to a rectangle of cells, with its header and without its titles."""

import csv
import io
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from softdtw.files.dataset import FileError, counted, quoted
from softdtw.files.numerals import is_missing, is_number
from softdtw.files.words import is_date, role_of

_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_SAMPLE = 50
# Values gone wrong, such as 5%, inf or #DIV/0!, must be refused and not taken for a header.
_SPOILED = re.compile(r"^(\W*\d[\W\d]*|[-+]?inf(inity)?|#[a-z/0]+[!?])$", re.IGNORECASE)


class Row(NamedTuple):
    number: int
    cells: list[str]

    def extent(self) -> int:
        """How many cells there are up to the last that is filled."""
        return next((k for k in range(len(self.cells), 0, -1) if self.cells[k - 1]), 0)


class Table(NamedTuple):
    cells: np.ndarray
    """`[rows, columns]` of str."""
    rows: list[int]
    """The number of each row in the file."""
    names: list[str] | None
    separator: str
    decimal: str | None
    notes: list[str]

    def column(self, index: int) -> str:
        name = self.names[index] if self.names else ""
        return f"column {index + 1}" + (f" ({quoted(name)})" if name else "")

    def place(self, row: int, column: int) -> str:
        return f"row {self.rows[row]}, {self.column(column)}"


def read_cells(text: str, header: str | int | None, decimal: str | None) -> Table:
    """The table in `text`. `header` is the number of its header row, `"none"`, or None."""
    separator = _separator(text, decimal)
    every = _split(text, separator)
    rows = [row for row in every if any(row.cells)]
    names, body = _header_and_body(rows, header)
    width = _width(body, names)
    blank = [
        row for row in every if body[0].number < row.number < body[-1].number and not any(row.cells)
    ]
    if blank and width == 1 and len(blank) != len(body) - 1:  # not merely double-spaced
        raise FileError(
            f"row {blank[0].number}: a blank row in a single column is a gap inside the series; "
            "fill it in or remove it"
        )
    if separator == "," and width <= 2 and names is None and decimal is None:
        _refuse_split_decimals(body)

    notes = [f"{_SEPARATORS[separator]}-separated"] if width > 1 else []
    notes.append(f"header in row {names.number}" if names else "no header")
    if titles := len(rows) - len(body) - (names is not None):
        notes.append(f"{counted(titles, 'title row')} skipped")
    if blank:
        notes.append(f"{counted(len(blank), 'blank row')} skipped")
    return Table(
        np.array([row.cells[:width] for row in body], dtype=object),
        [row.number for row in body],
        None if names is None else [name.lstrip("# ") for name in names.cells[:width]],
        separator,
        decimal,
        notes,
    )


def _split(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    try:
        for cells in reader:
            rows.append(Row(len(rows) + 1, [cell.strip() for cell in cells]))
    except csv.Error as error:
        raise FileError(f"row {len(rows) + 1}: badly quoted cells ({error})") from None
    return rows


def _separator(text: str, decimal: str | None) -> str:
    """The first separator that divides most of the last lines, which are past any title."""
    lines = [line.strip(" ") for line in text.rstrip().rsplit("\n", _SAMPLE)[-_SAMPLE:]]
    lines = [re.sub(r'(?<![^\s,;|])"[^"]*"', "q", line) for line in lines if re.search(r"\d", line)]
    if decimal == ",":
        lines = [re.sub(r"(?<=\d),(?=\d)", "", line) for line in lines]
    for separator in _SEPARATORS:
        if 2 * sum(separator in line for line in lines) > len(lines):
            return separator
    return "\t"


def _is_data(row: Row) -> bool:
    filled = [cell for cell in row.cells if cell]
    if is_missing(filled[0]) or is_date(filled[0]):
        return True
    if filled[0].startswith("#") and not _SPOILED.search(filled[0]):
        return False
    if len(row.cells) == 1 and re.search(r"^\D{0,6}(?<!\w)\d+[.,]\d+\D{0,4}$", filled[0]):
        return True
    return any(
        is_number(cell) or is_missing(cell) or (_SPOILED.search(cell) and not is_date(cell))
        for cell in filled
    )


def _header_and_body(rows: list[Row], header: str | int | None) -> tuple[Row | None, list[Row]]:
    if header is not None and str(header).lower() != "none":
        at = next((k for k, row in enumerate(rows[:-1]) if str(row.number) == str(header)), None)
        if at is None:
            raise FileError(f"--header takes 'none' or a row above the values, got {header!r}")
        return rows[at], rows[at + 1 :]
    start = next((k for k, row in enumerate(rows) if _is_data(row)), None)
    if start is None:
        raise FileError("no numbers found" if rows else "the file is empty")
    above, body = rows[:start], rows[start:]
    if header is not None:
        return None, body
    # A title fills one cell, where a header has a name for each column.
    alone = sum(map(bool, body[0].cells)) == 1
    candidates = [row for row in above if alone or any(row.cells[1:])]
    if len(body) > 1 and _is_numbered_header(body, under_names=bool(candidates)):
        return body[0], body[1:]
    named = [row for row in candidates if any(map(role_of, row.cells))]
    return (named or candidates or [None])[-1], body  # type: ignore[list-item]


def _is_numbered_header(body: list[Row], under_names: bool) -> bool:
    """Whether the first row with numbers is a header, such as `label,1,2,3` or pandas' `,0,1,2`."""
    cells = body[0].cells[: body[0].extent()]
    numbers = [cell for cell in cells if is_number(cell)]
    first = int(numbers[0]) if numbers and re.fullmatch(r"\d{1,9}", numbers[0]) else 0
    counts = numbers == [str(first + k) for k in range(len(numbers))]
    if under_names and not counts:
        return False
    if any(role_of(cell) for cell in cells if len(cell) > 1) and not under_names:
        return True
    if counts and numbers and first == 0 and not cells[0]:
        return True
    fractions = any(is_number(c) and re.search("[.,]", c) for row in body[1:4] for c in row.cells)
    # Among whole numbers, a short run is no sign of anything.
    telling = (2 if first == 0 else 3) if fractions else (3 if first == 0 else 8)
    if counts and not under_names and len(numbers) >= telling:
        raise FileError(
            f"row {body[0].number} counts up from {first}, so it may be a header or values; "
            f"pass --header {body[0].number} or --header none"
        )
    return False


def _width(body: list[Row], names: Row | None) -> int:
    """The number of columns, not counting the empty ones that spreadsheets leave at the right."""
    usual = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    like = [row for row in body if len(row.cells) == usual]
    width = max(row.extent() for row in like)
    if names is not None:
        if len(names.cells) < width or names.extent() > usual:
            raise FileError(
                f"row {names.number}: the header has {counted(names.extent(), 'name')} but row "
                f"{like[0].number} has {counted(usual, 'cell')}; if it is a title, pass "
                "--header none"
            )
        width = max(width, names.extent())
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            raise FileError(
                f"row {row.number}: a ragged row, with {counted(len(row.cells), 'cell')} where "
                f"row {like[0].number} has {usual}; end a shorter series with empty cells or NaN"
            )
    return width


def _refuse_split_decimals(body: list[Row]) -> None:
    lines = [",".join(row.cells) for row in body]
    if all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", line) for line in lines):
        raise FileError(
            f"row {body[0].number}: {quoted(lines[0])} may be one number or two; "
            "pass --decimal , for one or --decimal . for two"
        )
