"""Numbers as people write them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from softdtw.files.dataset import FileError, quoted

_MISSING = frozenset(("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?"))
_SPACES = "'’ \u00a0\u202f"  # between thousands
_OTHER = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}


def _numeral(mark: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACES}]\d{{3}})+|\d+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?")


_NUMERALS = {mark: _numeral(mark) for mark in _OTHER}
_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(_SPACES + other), mark: ".", "−": "-"})
    for mark, other in _OTHER.items()
}


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return any(numeral.fullmatch(cell) for numeral in _NUMERALS.values())


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def decimal_mark(cells: Sequence[str], usual: bool, place: Callable[[int], str]) -> str:
    """The mark of the first number that can be read in only one way.

    With none, `1.234` has a decimal point if that is `usual` in such a file; `1,234` is in doubt.
    """
    if usual and "," not in "".join(cells):
        return "."
    doubtful = None
    for index, cell in enumerate(cells):
        if "." in cell or "," in cell:
            marks = [mark for mark, numeral in _NUMERALS.items() if numeral.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and doubtful is None:
                doubtful = index
    if doubtful is not None:
        raise FileError(
            f"{place(doubtful)}: the mark in {quoted(cells[doubtful])} may set off decimals or "
            "thousands; pass --decimal , or --decimal ."
        )
    return "."


def as_numbers(cells: Sequence[str], place: Callable[[int], str], mark: str = ".") -> np.ndarray:
    """The cells as float64, with NaN for missing values. `place` says where a cell is."""
    text = "".join(cells)
    if not any(each in text for each in ("_", _OTHER[mark])):  # float() would take 1_000
        try:
            plain = cells if mark == "." else (cell.replace(",", ".") for cell in cells)
            return np.array([float(cell) if cell else np.nan for cell in plain])
        except ValueError:
            pass
    values = np.full(len(cells), np.nan)
    for index, cell in enumerate(map(str.strip, cells)):
        if _NUMERALS[mark].fullmatch(cell):
            values[index] = float(cell.translate(_PLAIN[mark]))
        elif not is_missing(cell):
            kind = f" with a decimal {_MARK_NAMES[mark]}" if is_number(cell) else ""
            raise FileError(f"{place(index)}: {quoted(cell)} is not a number{kind}")
    return values
