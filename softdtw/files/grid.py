"""A table's cells as arrays."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from softdtw.files.dataset import FileError, quoted
from softdtw.files.numerals import as_numbers, decimal_mark, is_missing, is_number


@dataclass
class Grid:
    """The rows below the header."""

    values: np.ndarray
    """`[rows, columns]`, with NaN in empty cells and in the columns of `texts`."""
    texts: dict[int, tuple[np.ndarray, pd.Index]]
    """Each column that is not plain numbers: a code for each row, and each code's text or date."""
    rows: np.ndarray
    """The number of each row in the file."""
    names: list[str]
    """One for each column, or none without a header."""
    decimal: str | None
    notes: list[str]

    @classmethod
    def of(cls, frame: pd.DataFrame, start: int, names: list[str], mark: str | None) -> "Grid":
        """`frame` has numbered columns, begins in row `start`, and is used up."""
        kinds = enumerate(dtype.kind for dtype in frame.dtypes.tolist())
        texts = {k: _coded(frame[k], mark or ".") for k, kind in kinds if kind not in "iuf"}
        for column in texts:
            frame[column] = np.nan
        values = np.require(frame.to_numpy(float), requirements="W")
        return cls(values, texts, np.arange(len(values)) + start, names, mark, [])

    def name(self, column: int) -> str:
        return self.names[column] if self.names else ""

    def column(self, column: int) -> str:
        return f"column {column + 1}" + f" ({quoted(self.name(column))})" * bool(self.name(column))

    def place(self, row: int, column: int) -> str:
        return f"row {self.rows[row]}, {self.column(column)}"

    def strings(self, column: int, rows: Any) -> list[str]:
        if column in self.texts:
            codes, cells = self.texts[column]
            return cells.take(codes[rows]).astype(str).tolist()
        numbers = self.values[rows, column].tolist()
        return [str(each).removesuffix(".0").removesuffix("nan") for each in numbers]

    def cell(self, row: int, column: int) -> str:
        return str(self.strings(column, [row])[0])

    def filled(self) -> np.ndarray:
        """`[rows, columns]`: which cells hold something."""
        filled = ~np.isnan(self.values)
        for column, (codes, cells) in self.texts.items():
            filled[:, column] = (cells.notna() & (cells != ""))[codes]
        return filled

    def holds_words(self, column: int) -> bool:
        """Whether the column holds text or dates, rather than numbers in an unusual spelling."""
        cells = [*map(str, self.texts[column][1][:100])] if column in self.texts else []
        return not any(map(is_number, cells)) and not all(map(is_missing, cells))

    def keys(self, columns: list[int]) -> np.ndarray:
        """For each row, a number for what these columns say, in the order of first appearance."""
        keys = np.zeros(len(self.rows), int)
        for column in columns:
            codes, cells = self.texts.get(column) or pd.factorize(self.values[:, column])
            for row in np.flatnonzero(np.r_[cells == "", True][codes])[:1]:
                raise FileError(f"{self.place(row, column)}: the label or name is missing")
            keys = pd.factorize(keys * len(cells) + codes)[0] if keys.any() else codes
        return keys

    def parse_numbers(self, columns: Iterable[int]) -> None:
        """Move these columns from `texts` to `values`."""
        texts = {k: self.texts[k][1].astype(str).tolist() for k in columns if k in self.texts}
        marked = (cell for cells in texts.values() for cell in cells if re.search("[.,]", cell))
        self.decimal = self.decimal or decimal_mark(marked)
        for column, cells in texts.items():
            codes = self.texts.pop(column)[0]

            def place(code: int, column: int = column, codes: np.ndarray = codes) -> str:
                return self.place(int(np.argmax(codes == code)), column)

            self.values[:, column] = as_numbers(cells, place, self.decimal)[codes]


def _coded(column: pd.Series, mark: str) -> tuple[np.ndarray, pd.Index]:
    if column.dtype.kind == "M":
        return np.arange(len(column)), pd.Index(column)
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    if cells.dtype == object:  # pandas types a long file part by part, so numbers may be mixed in
        cells = cells.map(lambda c: str(c).replace(".", mark) if type(c) is float else c, "ignore")
    cells = cells.astype(str).where(cells.notna(), "")
    merged, cells = pd.factorize(cells.str.replace("\xa0", " ").str.strip())
    return merged[codes], cells
