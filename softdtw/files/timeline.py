"""Which rows make each series, and which columns are really ids and time."""

import re
from functools import partial

import numpy as np
import pandas as pd

from softdtw.files.dataset import Choices, FileError, quoted
from softdtw.files.dates import DAY, Stamps, is_date, parse_dates
from softdtw.files.grid import Grid
from softdtw.files.names import bare
from softdtw.files.order import Order
from softdtw.files.roles import Roles, ask, is_steady, is_whole

_CALENDAR = ("year", "quarter", "month", "week", "date", "day", "hour", "minute", "second")
_RANKS = ("full date", *_CALENDAR, "time", "step", "frame", "t", "words")


def find_order(grid: Grid, roles: Roles, choices: Choices) -> Order:
    """Divide the rows by the ids and order them by time, correcting the roles that names gave."""
    _drop_row_ids(grid, roles)
    if guessed := roles.time and "time" not in choices.columns:
        for column in [k for k in roles.open(roles.values) if bare(grid.name(k)) in _CALENDAR]:
            roles.move(column, roles.time)
    stamps = {k: _stamps(grid, k, not guessed, choices.dates) for k in roles.time}
    if guessed:
        roles.time.sort(key=lambda k: _RANKS.index(_kind(grid, k, stamps[k])))

    def ordered(ids: list[int]) -> tuple[Order, list[int]]:
        """With these ids: the order, and the columns of time that it took."""
        order, used = Order(grid.keys(ids)), list[int]()
        for k in roles.time:
            if not (used and guessed) or (order.tied().any() and bare(grid.name(k)) != "t"):
                order.add(stamps[k], partial(grid.place, column=k))
                used.append(k)
        return order, used

    order, used = ordered(roles.id)
    times = stamps[used[0]].readings[0] if used else np.zeros(len(grid.rows))
    if len(order.starts) > 1 and roles.open(roles.id):
        _check_series(grid, roles.open(roles.id)[-1], order, times)
    if used and (fault := order.fault()):
        others = [k for k in roles.open(roles.label + roles.values) if _could_be_id(grid, k)]
        ids = [k for k in others if not ordered([*roles.id, k])[0].fault()]
        error = _disorder(grid, *fault, used[-1], ids)
        order, used = ordered(roles.id + ids)
        # Only a column whose series lie one below the other and start at one time is beyond doubt.
        stacked = (np.diff(order.rows) == 1).all() and not np.ptp(times[order.starts])
        if len(ids) != 1 or not stacked or "id" in choices.columns:
            raise error
        roles.id.extend(ids)
        roles.values[:] = [k for k in roles.values if k not in ids]
    for column in [k for k in roles.open(roles.time) if k not in grid.texts]:
        _check_numeric_time(grid, roles, order, column, column in used, stamps[used[0]])
    return order


def _drop_row_ids(grid: Grid, roles: Roles) -> None:
    """A column with another value in every row names no series."""
    for column in list(roles.id) if len(grid.rows) > 1 else ():
        counts = column not in grid.texts and is_steady(grid.values[:, column])
        if counts or grid.keys([column]).max() + 1 == len(grid.rows):
            if roles.open([column]) and not grid.holds_words(column):
                grid.parse_numbers([column])
                if not (is_steady(values := grid.values[:, column]) and is_whole(values).all()):
                    raise ask(grid, column, "is named like an id, but differs in every row")
            roles.move(column, roles.ignore)


def _check_series(grid: Grid, column: int, order: Order, times: np.ndarray) -> None:
    """Refuse an id that may be an attribute of each row, as `weather_id` or `point_id` is."""
    steps = np.diff(times[:1000])
    regular = is_steady(times) and 2 * (steps == np.median(steps)).sum() > len(steps) > 3
    if 3 * len(order.starts) > 2 * len(times) + 2 or (regular and not is_steady(order.rows)):
        raise ask(grid, column, "is named like an id, but may not divide the series", "id")


def _could_be_id(grid: Grid, column: int) -> bool:
    if column in grid.texts:
        return grid.holds_words(column) and bool(grid.filled()[:, column].all())
    values = grid.values[:, column]
    return bool(is_whole(values).all()) and 2 * len(pd.unique(values)) <= len(values) + 1


def _disorder(grid: Grid, row: int, how: str, column: int, ids: list[int]) -> FileError:
    return FileError(
        f"{grid.place(row, column)}: time {how} at {quoted(grid.cell(row, column))}",
        ("id", ids[0] + 1 if ids else "COLUMN", "if there are several series"),
        ("time", "COLUMN", "for each part of the time"),
        ("ignore", column + 1, "to keep the rows' order"),
        *[("keep", column + 1, "for values")] * (column not in grid.texts),
    )


def _stamps(grid: Grid, column: int, given: bool, dates: str | None) -> Stamps:
    if not grid.holds_words(column):
        grid.parse_numbers([column])
        return Stamps([grid.values[:, column]])
    (codes, cells), first = grid.texts[column], grid.cell(0, column)
    if is_date(first):
        stamps = parse_dates(cells, dates)
        return stamps._replace(readings=[each[codes] for each in stamps.readings])
    if not given and (not first or re.search(r"\d{4}|\d\D+\d", first)):
        cause = f"{grid.place(0, column)}: {quoted(first)} is not a date in a known spelling"
        raise FileError(cause, ("time", column + 1, "to keep the rows' order"))
    return Stamps([np.r_[0, np.diff(codes) != 0].cumsum()])  # words such as Monday keep their order


def _kind(grid: Grid, column: int, stamps: Stamps) -> str:
    """Its place in `_RANKS`, which has the most significant columns of time first."""
    name = bare(grid.name(column))
    if column not in grid.texts:
        whole_date = name == "date" and grid.values[0, column] > 31
        return "full date" if whole_date else name if name in _RANKS else "time"
    if not is_date(grid.cell(0, column)):
        return "words"
    return {0: "full date", DAY: "time"}.get(stamps.period, "month")


def _check_numeric_time(
    grid: Grid, roles: Roles, order: Order, column: int, needed: bool, main: Stamps
) -> None:
    """Numbers under a name like `T` or `day` are time only if they behave like it."""
    name, values = bare(grid.name(column)), grid.values[:, column]
    if needed and name not in ("t", "seconds"):
        return
    changes = order.changes(values)[order.within]
    even = np.allclose(changes, changes[:1], rtol=0.01, atol=0)
    if needed:
        doubtful = not even and (grid.name(column).startswith("T") or order.falls().any())
    elif name in _CALENDAR and is_whole(values).all():
        dates = [pd.to_datetime(each, unit="s", errors="coerce") for each in main.readings]
        doubtful = not (even or any(np.all(getattr(d, name, 0) == values) for d in dates))
    elif (changes > 0).all() or (changes < 0).all():  # a second clock, as `frame` beside `time`
        doubtful = name == "t" or not even
    else:
        return roles.move(column, roles.values)
    if doubtful:
        raise ask(grid, column, "may be time or a measurement", *["time"] * needed)
