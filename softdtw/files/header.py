"""The top of a table in text: its separator, its titles and its header."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple, TextIO

from softdtw.files.dataset import FileError, counted, quoted
from softdtw.files.dates import is_date
from softdtw.files.names import role_of
from softdtw.files.numerals import decimal_mark, is_missing, is_number

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
# Values gone wrong, such as 5%, inf or #DIV/0!, must be refused and not taken for a header.
_SPOILED = re.compile(r"\W*\d[\W\d]*|[-+]?inf(inity)?|#[a-z/0]+[!?]", re.IGNORECASE)
_ONE_OR_TWO = re.compile(r"-?\d+,\d+([eE][-+]?\d+)?")


class Row(NamedTuple):
    number: int
    cells: list[str]


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The first separator that divides most of the last lines, which are past any title."""
    lines = [line[:300].strip(" \n") for line in lines if re.search(r"\d", line)][-20:]
    text = re.sub(r'"(?<![^\s,;|]")[^"\n]*"?', "q", "\n".join(lines))
    lines = (re.sub(r"(?<=\d),(?=\d)", "", text) if decimal == "," else text).split("\n")
    return next((s for s in SEPARATORS if 2 * sum(s in line for line in lines) > len(lines)), "\t")


def records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    lines = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def all_rows(file: TextIO, separator: str) -> Iterator[Row]:
    number = file.seek(0)
    try:
        for number, cells in enumerate(records(file, separator), 1):
            yield Row(number, [*map(str.strip, cells)])
    except csv.Error as error:
        raise FileError(f"row {number + 1}: badly quoted cells ({error})") from None


def find_mark(rows: list[Row], separator: str, has_header: bool) -> str | None:
    """The decimal mark, if these rows show it."""
    lines = [",".join(row.cells) for row in rows]
    if separator == "," and not has_header and all(map(_ONE_OR_TWO.fullmatch, lines)):
        cause = f"row {rows[0].number}: {quoted(lines[0])} may be one number or two"
        raise FileError(cause, ("decimal", ",", "for one"), ("decimal", ".", "for two"))
    cells = [cell for row in rows for cell in row.cells]
    if mark := decimal_mark(cells):
        return mark
    marks = {mark for cell in filter(is_number, cells) for mark in ".," if mark in cell}
    return "." if marks == {"."} and separator != ";" else None


def column_names(header: Row, first: Row, lines: list[str]) -> list[str]:
    names = [name.lstrip("# ") for name in header.cells]
    if len(names) > len(first.cells) == sum(map(bool, names)):  # padded to stand above the values
        return [*filter(None, names)]
    quotes = [line.startswith('"') for line in lines[header.number - 1 : first.number]]
    has_row_names = len(names) == len(first.cells) - 1 and quotes == [True, True]  # as R writes
    return ["", *names] if has_row_names else names


def find_header(
    rows: Iterator[Row], header: str | int | None
) -> tuple[Row | None, list[Row], list[str]]:
    """The header, the first rows of values, and notes on them."""
    given, above = str(header).lower() != "none", list[Row]()
    rows = (row for row in rows if any(row.cells))
    for row in rows:
        under_header = bool(above) and str(above[-1].number) == str(header)
        if under_header or (not given and _holds_values(row.cells)):
            break
        above.append(row)
    else:
        if given:
            cause = f"{quoted(header)} is not the number of a row above the values"
            raise FileError(cause, ("header", "ROW"), ("header", "none"))
        raise FileError("no numbers found" if above else "the file is empty")
    body = [row, *islice(rows, max(3, 200 // len(row.cells)))]
    # A title fills one cell, where a header has a name for each column.
    alone = sum(map(bool, row.cells)) == 1
    names = [each for each in above if (alone or any(each.cells[1:])) and header is None]
    if given:
        names = above[-1:]
    elif header is None and len(body) > 1 and _is_numbered_header(body, bool(names)):
        names, above, body = [row], [*above, row], body[1:]
    if len(names) > 1:  # the others hold units, or what an instrument says of itself
        names = [max(names[::-1], key=lambda r: (any(map(role_of, r.cells)), len({*r.cells})))]
    notes = [f"header in row {names[0].number}" if names else "no header"]
    if titles := len(above) - len(names):
        notes.append(f"{counted(titles, 'title row')} skipped")
    return names[0] if names else None, body, notes


def _holds_values(cells: list[str]) -> bool:
    first, *rest = filter(None, cells)
    if first.startswith("#") and not _SPOILED.fullmatch(first):
        return False
    if is_missing(first) or (not rest and re.fullmatch(r"\D{0,6}(?<!\w)\d+[.,]\d+\D{0,4}", first)):
        return True
    # A date starts a row of values, even of missing ones, unless the row is all dates.
    if is_date(first) and len(cells) > 1 and not (rest and all(map(is_date, [*rest, cells[-1]]))):
        return not first.isalpha() or any(map(is_number, rest))
    if rest and all(map(is_missing, rest)):
        return True
    # Words are passed over first, which is quick for a header of thousands of names.
    spelled = (cell for cell in (first, *rest) if not cell[0].isalpha() or cell[0] in "iI")
    return any(is_number(c) or (_SPOILED.fullmatch(c) and not is_date(c)) for c in spelled)


def _is_numbered_header(body: list[Row], under_names: bool) -> bool:
    """Whether the first row with numbers is a header, such as `label,1,2,3` or pandas' `,0,1,2`."""
    row, cells = body[0]
    if not under_names and any(role_of(cell) for cell in cells if cell[:2].isalpha()):
        return True
    numbers = [cell for cell in cells if cell[-1:].isdecimal() and not cell[0].isalpha()]
    if len(numbers) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in numbers):
        return False
    first, steps = int(numbers[0]), {int(b) - int(a) for a, b in pairwise(numbers)}
    if steps == {1} and first == 0 and not cells[0]:
        return True
    years = all(re.fullmatch(r"(19|20)\d\d([01]\d([0-3]\d)?)?", cell) for cell in numbers)
    fractions = any(is_number(c) and re.search("[.,]", c) for _, each in body[1:4] for c in each)
    # Among whole numbers, a short run is no sign of anything.
    telling = (2 if first == 0 else 3) if fractions else (3 if first == 0 else 8)
    counts = steps == {1} and len(numbers) >= telling
    if not under_names and (counts or (years and min(steps) * max(steps) > 0)):
        cause = f"row {row} counts from {first}, so it may be a header or values"
        raise FileError(cause, ("header", row), ("header", "none"))
    return False
