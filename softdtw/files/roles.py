"""What each column of a table holds, and which way its series run."""

import re
from typing import NamedTuple

import numpy as np

from softdtw.files.cells import Table
from softdtw.files.dataset import FileError, quoted
from softdtw.files.numerals import is_missing, is_number
from softdtw.files.words import is_date, names_a_step, numbered_step, role_of

Column = str | int
_INDEX_NAMES = ("", "index", "unnamed: 0")


class Named(NamedTuple):
    """The columns that the user has named."""

    label: Column | None = None
    time: Column | None = None
    id: Column | None = None
    ignore: tuple[Column, ...] = ()


class Roles(NamedTuple):
    """The indices of the columns in each role."""

    label: list[int]
    time: list[int]
    id: list[int]
    ignore: list[int]
    values: list[int]


def assign_roles(table: Table, named: Named) -> Roles:
    """The user's word comes first, then the header's, then what a column holds."""
    roles = Roles([], [], [], [], [])
    wanted = [("ignore", each) for each in named.ignore]
    wanted += [(role, getattr(named, role)) for role in ("label", "time", "id")]
    given: dict[int, str] = {}
    for role, column in wanted:
        index = None if column is None else _find(table, role, str(column))
        if index is not None and given.setdefault(index, role) != role:
            raise FileError(f"{table.column(index)} is named by --{given[index]} and by --{role}")
    filled = [k for k in range(table.cells.shape[1]) if any(table.cells[:, k])]
    for index in range(table.cells.shape[1]):
        unnamed = not table.names[index] if table.names else index < filled[0]
        if unnamed and not any(table.cells[:, index]):
            continue
        found = _plain_role(table, index, index in (filled[0], filled[-1]), index == filled[0])
        open_to_it = found in ("label", "time", "id") and getattr(named, found) is None
        role = given.get(index, found if open_to_it or found == "ignore" else "values")
        getattr(roles, role).append(index)
    if len(roles.label) > 1:
        raise FileError(
            f"{' and '.join(map(table.column, roles.label[:2]))} could both be the labels; pass "
            "--label for one, and --id or --ignore for the other"
        )
    if not roles.values:
        raise FileError(
            "no column is left for values; pass --label none, --time none or --id none if one "
            "was taken for that"
        )
    return roles


def _find(table: Table, role: str, column: str) -> int | None:
    width, wanted = table.cells.shape[1], column.strip().casefold()
    names = [name.casefold() for name in table.names or []]
    if wanted.isdecimal() and 1 <= int(wanted) <= width:
        return int(wanted) - 1
    if names.count(wanted) == 1:
        return names.index(wanted)
    if wanted in ("none", "last"):
        return None if wanted == "none" else width - 1
    cause = "several columns have that name" if wanted in names else "there is no such column"
    raise FileError(f"--{role} {quoted(column)}: {cause}; give a number from 1 to {width}")


def _plain_role(table: Table, index: int, at_edge: bool, first: bool) -> str:
    name, cells = table.names[index] if table.names else None, table.cells[:, index]
    if role := role_of(name or ""):
        return role
    unnamed_index = first and name is not None and name.lower() in _INDEX_NAMES
    if any(map(is_number, cells)) or all(map(is_missing, cells)):
        return "ignore" if unnamed_index else "values"
    if is_date(cells[0]):
        return "time"
    if unnamed_index:
        return "id"
    has_label = any(role_of(each) == "label" for each in table.names or [])
    return "values" if not at_edge else "id" if has_label else "label"


def in_step_order(table: Table, columns: list[int]) -> list[int]:
    """The columns by the numbers in names such as `t1`, which other tools sort as t1, t10, t2."""
    parts = [numbered_step(table.names[index] if table.names else "") for index in columns]
    if len({part and part[0] for part in parts}) > 1 or None in parts:
        return columns
    return [index for _, index in sorted(zip(parts, columns, strict=True))]


def default_layout(table: Table, roles: Roles, single: bool) -> str:
    names = [table.names[index] for index in roles.values] if table.names else []
    step_names = len(names) > 2 and all(map(names_a_step, names[1:-1]))
    ids = [tuple(row) for row in table.cells[:, roles.id]]
    if len(table.rows) == 1 and not roles.time:
        return "rows"
    if single or len(roles.values) == 1 or (roles.time and roles.id and not step_names):
        return "steps"
    if roles.time and not step_names:
        return "steps" if roles.label else "columns"
    if roles.id and len(set(ids)) < len(ids) and names and not step_names:
        return "steps"
    if roles.time or (names and not (step_names or roles.label or roles.id)):
        raise FileError(
            "the header does not show which way the series run; pass --layout rows or --layout "
            "columns for a series in each, or --layout steps for a feature in each column"
        )
    return "rows"


def doubtful_column(cells: np.ndarray, values: np.ndarray, by_rows: bool) -> tuple[int, str] | None:
    """The first or last column of `values` if it looks like labels or times, and why."""
    count, width = values.shape
    if count < 2 or width < 2:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        whole, steps = values == np.round(values), np.diff(values[:, 0])
        steady = (steps > 0).all() or (steps < 0).all()
        if steady and count > (3 if np.allclose(steps, steps[0]) else 7):
            return 0, "only rises or falls, as times or row numbers do"
    for edge, others in ((0, np.s_[:, 1:]), (-1, np.s_[:, :-1]))[: 1 + by_rows]:
        # Series that all start at 0.0 are not labelled.
        common_start = len(set(cells[:, edge])) == 1 and re.search("[.,]", cells[0, edge])
        fractions = ~whole[others] & np.isfinite(values[others])
        if whole[:, edge].all() and not common_start and fractions.sum() > whole[others].sum():
            return edge % width, "holds only whole numbers, as labels do"
    return None
