"""The order of a table's rows in time."""

from collections.abc import Callable

import numpy as np

from softdtw.files.dataset import FileError
from softdtw.files.dates import Stamps


class Order:
    """The rows of each series in turn, and the way that time runs from each row to the next."""

    def __init__(self, series: np.ndarray) -> None:
        self.rows = np.argsort(series, kind="stable")
        self.within = np.diff(series[self.rows]) == 0  # False from one series to the next
        self.starts = np.flatnonzero(np.r_[True, ~self.within])
        self.signs = np.zeros(len(self.within), np.int8)

    def changes(self, values: np.ndarray) -> np.ndarray:
        """From each row to the next, or 0 between series."""
        return np.where(self.within, np.diff(values[self.rows]), 0)

    def add(self, stamps: Stamps, place: Callable[[int], str]) -> None:
        """Let `stamps` order the rows that earlier stamps have left tied."""
        ways = [("dates", each) for each in ("dmy", "mdy", "ymd")] * stamps.numeric
        for row in np.flatnonzero(~np.isfinite(stamps.readings[0]))[:1]:
            raise FileError(f"{place(row)}: the time is missing, or is no date", *ways)
        signs = [self._signs(each, stamps.period) for each in stamps.readings]
        for step in np.flatnonzero(self.tied() & (signs[0] != signs[-1]))[:1]:
            cause = f"{place(self.rows[step + 1])}: the order depends on which number is the day"
            raise FileError(cause, *ways[:2])
        self.signs += self.tied() * signs[0]

    def _signs(self, times: np.ndarray, period: float) -> np.ndarray:
        changes = self.changes(times)
        if period and not self.signs.any() and changes.min(initial=0) < 0 < changes.max():
            around = (changes + period / 2) % period - period / 2  # past midnight or New Year
            if (np.add.reduceat(np.r_[np.abs(around), 0], self.starts) < period).all():
                changes = around
        return np.sign(changes).astype(np.int8)

    def tied(self) -> np.ndarray:
        return self.within & (self.signs == 0)

    def falls(self) -> np.ndarray:
        """For each series, whether most of it runs newest first."""
        return np.add.reduceat(np.r_[self.signs, np.int8(0)], self.starts, dtype=int) < 0

    def fault(self) -> tuple[int, str] | None:
        """The first row that is out of order, and what time does there."""
        back = np.repeat(self.falls(), np.diff(np.r_[self.starts, len(self.rows)]))[1:]
        for step in np.flatnonzero(self.tied() | self.within & ((self.signs < 0) != back))[:1]:
            return self.rows[step + 1], "turns back" if self.signs[step] else "repeats"
        return None

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """The rows of `values` for each series, oldest first."""
        parts = zip(np.split(self.rows, self.starts[1:]), self.falls(), strict=True)
        return [values[rows[::-1] if back else rows] for rows, back in parts]
