"""The series in a table."""

import re
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np

from softdtw.files.cells import Table
from softdtw.files.dataset import Dataset, FileError, quoted, unpadded
from softdtw.files.numerals import as_numbers, decimal_mark, is_missing, is_number
from softdtw.files.roles import (
    Named,
    Roles,
    assign_roles,
    default_layout,
    doubtful_column,
    in_step_order,
)
from softdtw.files.words import names_a_step

_LAYOUT_NOTES = {
    "rows": "one series per row",
    "columns": "one series per column",
    "steps": "one time step per row",
}
_ROLE_NOTES = {"label": "labels in", "time": "time in", "id": "names in", "ignore": "left out"}
_UCR_NAME = re.compile(r".*_(train|test)\.(tsv|txt)", re.IGNORECASE)


def read_table(
    table: Table, file_name: str, single: bool, layout: str | None, named: Named
) -> Dataset:
    """Arrange the cells as series, in the given layout or the one that the table shows."""
    first_is_free = named.label is None and "1" not in map(
        str, (named.time, named.id, *named.ignore)
    )
    like_ucr = table.names is None and first_is_free and layout in (None, "rows")
    if like_ucr and _UCR_NAME.fullmatch(file_name):
        return read_table(table, file_name, single, "rows", named._replace(label=1))
    _refuse_totals(table)
    roles = assign_roles(table, named)
    chosen, layout = layout, layout or default_layout(table, roles, single)
    listed = roles.values
    ordered = in_step_order(table, listed) if layout == "rows" else listed
    roles = roles._replace(values=ordered)
    values, mark = _numbers(table, ordered)

    cells, by_rows = table.cells[:, roles.values], layout == "rows"
    settled = named.label is not None or named.time is not None or (roles.time and not by_rows)
    if not settled and (doubt := doubtful_column(cells, values, by_rows)):
        index, reason = roles.values[doubt[0]], doubt[1]
        ucr = like_ucr and by_rows and file_name.lower().endswith(".tsv") and not roles.label
        if ucr and index == 0 and "labels" in reason:
            return read_table(table, file_name, single, "rows", named._replace(label=1))
        raise FileError(
            f"{table.column(index)} {reason}; pass --label, --time or --ignore {index + 1}, or "
            f"--{'label' if by_rows else 'time'} none to keep it among the values"
        )
    if by_rows and not chosen:
        _refuse_other_than_steps(table, roles.values)

    found = {"rows": _by_rows, "columns": _by_columns, "steps": _by_steps}[layout](
        table, roles, values
    )
    notes = [_LAYOUT_NOTES[layout], *["steps sorted by their names"] * (ordered != listed)]
    for role, note in _ROLE_NOTES.items():
        if columns := getattr(roles, role):
            notes.append(f"{note} {' and '.join(map(table.column, columns))}")
        elif role == ("label" if by_rows else "time"):
            notes.append(f"no {role} column")
    notes += [*table.notes, *["decimal commas"] * (mark == ",")]
    return found._replace(summary=", ".join(notes))


def _refuse_totals(table: Table) -> None:
    first = next(cell for cell in table.cells[-1] if cell)
    if re.fullmatch(r"(grand )?totals?:?|sum:?", first, re.IGNORECASE):
        raise FileError(f"row {table.rows[-1]}: {quoted(first)} starts a row of totals; remove it")


def _refuse_other_than_steps(table: Table, columns: list[int]) -> None:
    """Such as `Age` or `Total` beside `t1`, `t2` and `t3`."""
    others = [k for k in columns if table.names and not names_a_step(table.names[k])]
    if others and len(columns) - len(others) >= 2:
        raise FileError(
            f"{table.column(others[0])} is not named like the steps beside it; pass --ignore "
            f"{others[0] + 1}, or --layout rows to keep it as a step"
        )


def _numbers(table: Table, columns: list[int]) -> tuple[np.ndarray, str]:
    def place(index: int) -> str:
        return table.place(index // len(columns), columns[index % len(columns)])

    for index in columns:
        first, column = table.cells[0, index], table.cells[1:, index]
        if is_number(first) or is_missing(first) or not len(column) or any(map(is_number, column)):
            continue
        raise FileError(
            f"{table.place(0, index)}: {quoted(first)} is not a number, nor is any cell below it; "
            f"pass --label, --time, --id or --ignore {index + 1}"
        )
    cells = table.cells[:, columns].ravel().tolist()
    mark = table.decimal or decimal_mark(cells, table.separator != ";", place)
    return as_numbers(cells, place, mark).reshape(-1, len(columns)), mark


def _texts(table: Table, columns: list[int]) -> list[str] | None:
    """For each row, what these columns say."""
    if not table.cells[:, columns].astype(bool).any():
        return None
    for row, column in np.argwhere(table.cells[:, columns] == "")[:1]:
        raise FileError(f"{table.place(row, columns[column])}: the label or name is missing")
    return [" ".join(cells) for cells in table.cells[:, columns]]


def _names(table: Table, columns: list[int]) -> list[str] | None:
    return None if table.names is None else [table.names[index] for index in columns]


def _by_rows(table: Table, roles: Roles, values: np.ndarray) -> Dataset:
    series = unpadded(values[..., None], lambda row, step, _: table.place(row, roles.values[step]))
    return Dataset(series, "", _texts(table, roles.label), _texts(table, roles.id or roles.time))


def _by_columns(table: Table, roles: Roles, values: np.ndarray) -> Dataset:
    for index in (*roles.label, *roles.id)[:1]:
        raise FileError(
            f"{table.column(index)} labels or names the rows, but the series are the columns; "
            f"pass --ignore {index + 1} or --time {index + 1}"
        )
    _check_order(table, roles, [list(range(len(values)))])
    series = unpadded(values.T[..., None], lambda k, row, _: table.place(row, roles.values[k]))
    return Dataset(series, "", names=_names(table, roles.values))


def _by_steps(table: Table, roles: Roles, values: np.ndarray) -> Dataset:
    ids, labels = _texts(table, roles.id), _texts(table, roles.label)
    if ids is not None and len(set(ids)) == len(ids):  # they number the steps
        ids = None
    groups: dict[str, list[int]] = {}
    for row in range(len(values)):
        groups.setdefault("" if ids is None else ids[row], []).append(row)
    _check_order(table, roles, list(groups.values()))

    def one_series(rows: list[int]) -> np.ndarray:
        for row in rows:
            if labels and labels[row] != labels[rows[0]]:
                column = roles.label[0] + 1
                raise FileError(
                    f"{table.place(row, roles.label[0])}: {quoted(labels[row])} differs from the "
                    f"label of the series so far; pass --layout rows if each row is a series, or "
                    f"else --id, --time or --ignore {column}"
                )
        padded = values[rows][None]
        return unpadded(padded, lambda _, step, k: table.place(rows[step], roles.values[k]))[0]

    return Dataset(
        [one_series(rows) for rows in groups.values()],
        "",
        None if labels is None else [labels[rows[0]] for rows in groups.values()],
        None if ids is None else list(groups),
        _names(table, roles.values),
    )


def _check_order(table: Table, roles: Roles, groups: list[list[int]]) -> None:
    """Refuse rows that go back in time, where the stamps are numbers or ISO dates."""
    if len(roles.time) != 1:
        return
    cells = table.cells[:, roles.time[0]]
    times: Any
    try:
        if is_number(cells[0]) or is_missing(cells[0]):
            times = _numbers(table._replace(decimal=None), roles.time)[0][:, 0].tolist()
        else:
            times = [datetime.fromisoformat(cell) for cell in cells]
        back = [b for rows in groups for a, b in pairwise(rows) if times[b] < times[a]]
    except (ValueError, TypeError):
        return
    if back:
        raise FileError(
            f"{table.place(back[0], roles.time[0])}: time goes back at {quoted(cells[back[0]])}; "
            f"sort the rows, pass --id if another series starts, or --ignore {roles.time[0] + 1} "
            "to keep their order"
        )
