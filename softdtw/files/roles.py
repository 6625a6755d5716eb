"""What each column of a table holds."""

from typing import NamedTuple

import numpy as np

from softdtw.files.dataset import Choices, FileError
from softdtw.files.dates import is_date
from softdtw.files.grid import Grid
from softdtw.files.names import named_columns, role_of
from softdtw.files.order import Order


class Roles(NamedTuple):
    """The columns in each role."""

    label: list[int]
    time: list[int]
    id: list[int]
    ignore: list[int]
    values: list[int]
    given: dict[int, str]
    """For each column that the caller has named, the option that names it."""

    def open(self, columns: list[int]) -> list[int]:
        """Those whose role is only inferred."""
        return [k for k in columns if k not in self.given]

    def move(self, column: int, to: list[int]) -> None:
        next(role for role in self[:5] if column in role).remove(column)
        to[:] = sorted([*to, column])


def assign_roles(grid: Grid, choices: Choices) -> Roles:
    """The caller's word comes first, then the header's, then what a column holds."""
    roles, filled = Roles([], [], [], [], [], {}), np.ravel(grid.filled().any(0))
    if not filled.any():
        raise FileError("no numbers found")
    for column, option in named_columns(choices, grid.names, len(filled)):
        if roles.given.setdefault(column, option) != option:
            raise FileError(f"{grid.column(column)} is named as {roles.given[column]} and {option}")
    edges = np.flatnonzero(filled)[[0, -1]].tolist()
    others = "ignore" if "values" in choices.columns else "values"
    for column, role in roles.given.items():  # in the caller's order, which matters for time
        getattr(roles, "values" if role == "keep" else role).append(column)
    for column in roles.open([*range(len(filled))]):
        if filled[column] or (grid.names[column] if grid.names else column > edges[0]):
            role = _plain_role(grid, column, edges)
            overruled = role == "values" or (role in choices.columns and role != "ignore")
            getattr(roles, others if overruled else role).append(column)
    roles.values.sort()
    if len(roles.label) > 1:
        doubt = f"and {grid.column(roles.label[1])} could both be the labels"
        raise ask(grid, roles.label[0], doubt, "id")
    return roles


def _plain_role(grid: Grid, column: int, edges: list[int]) -> str:
    name = grid.name(column).lower()
    if role := role_of(name):
        return role
    is_index = column == edges[0] and bool(grid.names) and name in ("", "index", "unnamed: 0")
    if column in grid.texts and grid.holds_words(column):
        if is_date(first := grid.cell(0, column)) and not first.isalpha():  # May may be a name
            return "time"
        at_edge = "id" if "label" in map(role_of, grid.names) else "label"
        return "id" if is_index else at_edge if column in edges else "values"
    if not is_index:
        return "values"
    # pandas writes its row numbers without a name, while "index" may well be a measurement.
    grid.parse_numbers([column])
    steps, whole = np.diff(grid.values[:, column]), is_whole(grid.values[:, column]).all()
    if name == "index":
        return "ignore" if whole and (steps > 0).all() else "values"
    return "ignore" if (steps > 0).all() or (whole and not (steps < 0).all()) else "values"


def is_whole(values: np.ndarray) -> np.ndarray:
    return values == np.round(values)


def is_steady(values: np.ndarray) -> bool:
    """Whether the values only rise or only fall."""
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def ask(grid: Grid, column: int, doubt: str, *roles: str) -> FileError:
    """The error for a column that may be values, or may have one of these roles."""
    options = [(role, column + 1) for role in (*roles, "ignore")]
    return FileError(f"{grid.column(column)} {doubt}", *options, ("keep", column + 1, "for values"))


def doubtful_edge(grid: Grid, roles: Roles, by_rows: bool) -> tuple[int, str, str] | None:
    """The first or last column of values if it looks like time or labels; why; and that role."""
    values = grid.values[:1000].take(roles.values, 1)
    if min(values.shape) < 2:
        return None
    steps, whole = np.diff(values[:, 0]), is_whole(values)
    steady = roles.open(roles.values[:1]) and is_steady(grid.values[:, roles.values[0]])
    if steady and len(values) > (3 if np.allclose(steps, steps[0]) else 7):
        return roles.values[0], "only rises or falls, as times or row numbers do", "time"
    if 2 * whole.sum() - len(values) < np.isfinite(values).sum():  # the others are mostly fractions
        for column in roles.open([roles.values[0], roles.values[-1]][: 1 + by_rows]):
            # Series that all start at 0 are not labelled.
            if is_whole(grid.values[:, column]).all() and grid.values[:, column].any():
                return column, "holds only whole numbers, as labels do", "label"
    return None


def refuse_keys(grid: Grid, roles: Roles, order: Order) -> None:
    """Refuse a column of values that counts the steps, or that stays the same as a key does."""
    if len(grid.rows) < 4 or len(roles.values) < 2 or not order.within.any():
        return
    whole = np.take(is_whole(grid.values[:100]).all(0), roles.values)
    first = np.diff(grid.values[order.rows[:100]], axis=0)[order.within[:99]][:, roles.values]
    low, high = first.min(0, initial=np.inf), first.max(0, initial=-np.inf)
    clocklike = (low * high > 0) & (whole | (abs(high - low) < abs(high + low) / 3))
    # Where most columns rise, or hold whole numbers, that is the way of the measurements.
    clocklike &= len(first) > 6 and 2 * clocklike.sum() <= len(whole)
    seldom = order.within.sum() / 4 if 2 * whole.sum() <= len(whole) else 0
    for column in roles.open(np.array(roles.values)[whole | clocklike].tolist()):
        values, k = grid.values[:, column], roles.values.index(column)
        steps = order.changes(values)[order.within]
        even = any(each[0] and (each == each[0]).all() for each in (steps, np.diff(values)))
        if (whole[k] and even) or (clocklike[k] and (steps * steps[0] > 0).all()):
            raise ask(grid, column, "only rises or falls, as a counter or a clock does", "time")
        if np.count_nonzero(steps) <= seldom and values.any() and is_whole(values).all():
            raise ask(grid, column, "holds whole numbers that seldom change", "id", "label")
