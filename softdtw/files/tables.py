"""The series in a table."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from softdtw.files.dataset import Choices, Dataset, FileError, Place, quoted
from softdtw.files.dates import is_date, parse_dates
from softdtw.files.grid import Grid
from softdtw.files.names import STEP
from softdtw.files.order import Order
from softdtw.files.roles import Roles, ask, assign_roles, doubtful_edge, is_whole, refuse_keys
from softdtw.files.sources import read_grid
from softdtw.files.timeline import find_order

_ROLE_NOTES = {"label": "labels in", "time": "time in", "id": "names in", "ignore": "left out"}


@np.errstate(invalid="ignore", over="ignore")  # infinities are reported later
def read_table(path: Path, choices: Choices) -> tuple[Dataset, Place]:
    """Arrange the cells as series, in the given layout or the one that the table shows."""
    grid = read_grid(path, choices)
    roles = assign_roles(grid, choices)
    for cell in (grid.cell(-1, column) for column in sorted(grid.texts)[:2]):
        if re.fullmatch(r"(grand )?totals?:?|sum:?", cell.lower()):
            raise FileError(f"row {grid.rows[-1]}: {quoted(cell)} is a row of totals; remove it")
    by_rows = _is_ucr_set(path, grid, roles, choices) or _runs_along_rows(grid, roles, choices)
    found, place = (_along_rows if by_rows else _down_columns)(grid, roles, choices)
    notes = [found.summary]
    for role, note in _ROLE_NOTES.items():
        if columns := getattr(roles, role):
            more = [f"{len(columns) - 5} more"] * (len(columns) > 5)
            notes.append(f"{note} {' and '.join([*map(grid.column, columns[:5]), *more])}")
        elif role == ("label" if by_rows else "time"):
            notes.append(f"no {role} column")
    notes += [*grid.notes, *["decimal commas"] * (grid.decimal == ",")]
    return found._replace(summary=", ".join(notes)), place


def _is_ucr_set(path: Path, grid: Grid, roles: Roles, choices: Choices) -> bool:
    """If it is, its first column becomes the labels."""
    taken = grid.names or choices.labelled or "label" in choices.columns or 0 in roles.given
    if taken or choices.layout not in (None, "rows") or len(roles.values) < 2:
        return False
    named, tsv = path.stem.endswith(("_TRAIN", "_TEST")), path.suffix.lower() == ".tsv"
    if roles.label or roles.values[0] != 0:
        return named and bool(roles.label)
    whole = is_whole(grid.values[:, 0]).all()
    doubt = tsv and not choices.single and doubtful_edge(grid, roles, by_rows=True)
    if (named and whole) or (doubt and doubt[::2] == (0, "label")):
        roles.move(0, roles.label)
    elif (whole or tsv) and path.stem.lower().endswith(("_train", "_test")):
        raise ask(grid, 0, "may be the labels, as in a UCR set", "label")
    return bool(roles.label)


def _runs_along_rows(grid: Grid, roles: Roles, choices: Choices) -> bool:
    if choices.layout or (len(grid.rows) == 1 and not roles.time):
        return choices.layout in (None, "rows")
    names = [grid.names[k] for k in roles.values] if grid.names else []
    if len(names) > 1 and not roles.time and all(map(is_date, names[-2:])):
        return True
    step_names = len(names) > 2 and all(STEP.fullmatch(n) or is_date(n) for n in names[1:-1])
    if choices.single or len(roles.values) < 2 or (roles.time and not step_names):
        return False
    ids = roles.id if names and not step_names else []
    repeats = [grid.keys([k]).max() + 1 < len(grid.rows) for k in ids]
    if repeats and all(repeats):
        return False
    if roles.time or any(repeats) or (names and not (step_names or roles.label or roles.id)):
        raise FileError(
            "the header does not show which way the series run",
            ("layout", "rows"),
            ("layout", "columns", "for a series in each"),
            ("layout", "steps", "for a feature in each column"),
        )
    return True


def _read_values(grid: Grid, roles: Roles, choices: Choices, by_rows: bool) -> None:
    if not roles.values:
        raise FileError("no column is left for values", ("keep", "COLUMN"))
    for column in [k for k in grid.texts if k in roles.values and grid.holds_words(k)][:1]:
        cause = f"{grid.place(0, column)}: {quoted(grid.cell(0, column))} is not a number"
        raise FileError(cause, *((role, column + 1) for role in ("label", "time", "id", "ignore")))
    grid.parse_numbers(roles.values)
    settled = {"label", "time"} & {*choices.columns} or (roles.time and not by_rows)
    if not settled and (doubt := doubtful_edge(grid, roles, by_rows)):
        raise ask(grid, *doubt, "id")


def _texts(grid: Grid, columns: list[int], rows: Any) -> list[str] | None:
    """What these columns say in each of these rows."""
    cells = [grid.strings(k, rows) for k in columns]
    if not any(map(any, cells)):
        return None
    grid.keys(columns)  # refuses an empty cell
    return [*map(" ".join, zip(*cells, strict=True))]


def _along_rows(grid: Grid, roles: Roles, choices: Choices) -> tuple[Dataset, Place]:
    _read_values(grid, roles, choices, by_rows=True)
    columns = _in_step_order(grid, roles, choices) if grid.names else roles.values
    note = "one series per row" + ", steps sorted by their names" * (columns != roles.values)
    labels, ids = (_texts(grid, k, slice(None)) for k in (roles.label, roles.id or roles.time))
    found = Dataset(list(grid.values.take(columns, 1)[..., None]), note, labels, ids)
    return found, lambda row, step, _: grid.place(row, columns[step])


def _in_step_order(grid: Grid, roles: Roles, choices: Choices) -> list[int]:
    """The columns by their names: dates, or numbers, which other tools sort as t1, t10, t2."""
    steps = {k: match for k in roles.values if (match := STEP.fullmatch(grid.names[k]))}
    plain = {k: int(match[2]) for k, match in steps.items() if not match[3]}
    dated = [k for k in roles.values if k not in plain and is_date(grid.names[k])]
    others = roles.open(sorted({*roles.values} - {*steps, *dated}))
    if others and len({*steps, *dated}) > 1 and not choices.layout:
        raise ask(grid, others[0], "is not named like the steps beside it")
    if len(plain) == len(roles.values) and len({each[1].lower() for each in steps.values()}) == 1:
        return sorted(plain, key=plain.__getitem__)
    if len(dated) < 2 or choices.columns.get("time") == ["none"]:
        return roles.values
    order, names = Order(np.zeros(len(dated), int)), pd.Index([grid.names[k] for k in dated])
    order.add(parse_dates(names, choices.dates), lambda k: grid.column(dated[k]))
    if fault := order.fault():
        cause = f"{grid.column(dated[fault[0]])}: time {fault[1]}"
        raise FileError(cause, ("time", "none", "to keep the columns' order"))
    return roles.values[::-1] if order.falls()[0] else roles.values


def _down_columns(grid: Grid, roles: Roles, choices: Choices) -> tuple[Dataset, Place]:
    if not roles.values and roles.open(roles.label):  # as `target` is, in a table for forecasting
        roles.move(roles.label[0], roles.values)
    keyed, order = bool(roles.id or roles.label), find_order(grid, roles, choices)
    for column in (roles.label + roles.id)[:1] if choices.layout == "columns" else ():
        raise ask(grid, column, "labels or names the rows, but the series are the columns", "time")
    _read_values(grid, roles, choices, by_rows=False)
    if ["none"] not in (choices.columns.get("label"), choices.columns.get("time")):
        refuse_keys(grid, roles, order)
    for step in np.flatnonzero(order.changes(grid.keys(roles.label)))[:1] if roles.label else ():
        if "values" in choices.columns and roles.open(roles.label):
            roles.move(roles.label[0], roles.ignore)
            break
        row = grid.rows[order.rows[step + 1]]
        doubt = f"is taken for labels, but changes within a series in row {row}"
        error = ask(grid, roles.label[0], doubt, "id")
        raise FileError(error.cause, ("layout", "rows", "if each row is a series"), *error.options)
    series = order.split(grid.values[:, roles.values])
    names = [grid.names[k] for k in roles.values] if grid.names else None
    note = ", newest first and so reversed" * bool(order.falls().any())

    def place(k: int, step: int, feature: int) -> str:
        return grid.place(order.split(np.arange(len(grid.rows)))[k][step], roles.values[feature])

    apart = roles.time and len(roles.values) > 1 and not (choices.single or keyed or roles.id)
    if choices.layout == "columns" or (apart and not choices.layout):
        columns = list(series[0].T.copy()[..., None])
        found = Dataset(columns, f"one series per column{note}", names=names)
        return found, lambda k, step, _: place(0, step, k)
    labels, ids = (_texts(grid, each, order.rows[order.starts]) for each in (roles.label, roles.id))
    return Dataset(series, f"one time step per row{note}", labels, ids, names), place
