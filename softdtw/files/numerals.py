"""Numbers as people write them, for cells that are not plain enough for pandas."""

import contextlib
import re
from collections.abc import Callable, Iterable

import numpy as np

from softdtw.files.dataset import FileError, quoted

MISSING = ("", "NaN", "nan", "NA", "N/A", "#N/A", "<NA>", "null", "NULL", "None", "?")
_SPACES = "'’ \u00a0\u202f"  # between thousands
_OTHER = {".": ",", ",": "."}
_NUMERALS = {
    mark: re.compile(
        rf"[-+−]?[$€£]?(([1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+−]?\d+)?(\s?[$€£])?"
    )
    for mark, other in _OTHER.items()
}


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return any(numeral.fullmatch(cell) for numeral in _NUMERALS.values())


def is_missing(cell: str) -> bool:
    return cell.lower() in map(str.lower, MISSING)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way, which `1,234` cannot."""
    for cell in cells:
        if len(marks := [mark for mark in _OTHER if _NUMERALS[mark].fullmatch(cell)]) == 1:
            return marks[0]
    return None


def as_numbers(cells: list[str], place: Callable[[int], str], mark: str | None) -> np.ndarray:
    """The cells as float64, with NaN for missing values. `place` says where a cell is."""
    for k, cell in enumerate([] if mark else cells):
        if re.search("[.,]", cell) and is_number(cell):
            cause = f"{place(k)}: the mark in {quoted(cell)} may set off decimals or thousands"
            raise FileError(cause, ("decimal", ","), ("decimal", "."))
    mark = mark or "."
    if not re.search(f"[_{_OTHER[mark]}]", "".join(cells)):  # float() would take 1_000
        with contextlib.suppress(ValueError):
            return np.array([float(cell.replace(",", ".") or "nan") for cell in cells])
    plain = str.maketrans({**dict.fromkeys(_SPACES + _OTHER[mark] + "$€£"), mark: ".", "−": "-"})
    values = np.full(len(cells), np.nan)
    for k, cell in enumerate(map(str.strip, cells)):
        if _NUMERALS[mark].fullmatch(cell):
            values[k] = float(cell.translate(plain))
        elif not is_missing(cell):
            kind = f" with a decimal {'point' if mark == '.' else 'comma'}" * is_number(cell)
            raise FileError(f"{place(k)}: {quoted(cell)} is not a number{kind}")
    return values
