"""Series from users' files, as NumPy arrays. Only tables import pandas, and nothing torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from softdtw.files.arrays import read_arrays
from softdtw.files.companions import read_labels, train_and_test
from softdtw.files.dataset import Choices, Dataset, FileError, Option, Place, counted, without_gaps
from softdtw.files.quickdraw import read_drawings
from softdtw.files.uea import read_cases

__all__ = ["Dataset", "FileError", "Option", "read", "train_and_test"]

TABLES = (".csv", ".tsv", ".txt", ".data", ".dat", ".xlsx", ".parquet")
OTHER_FORMATS = (".npy", ".npz", ".ts", ".ndjson")
Columns = str | int | Sequence[str | int] | None


def read(
    path: str | os.PathLike[str],
    *,
    single: bool = False,
    layout: str | None = None,
    label: str | int | None = None,
    time: Columns = None,
    id: Columns = None,
    ignore: Columns = None,
    keep: Columns = None,
    values: Columns = None,
    labels: str | os.PathLike[str] | None = None,
    interpolate: bool = False,
    header: str | int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    array: str | None = None,
    encoding: str = "utf-8-sig",
) -> Dataset:
    """The series in a table (text, `.xlsx`, `.parquet`), `.npy`, `.npz`, UEA `.ts` or `.ndjson`.

    The keywords are the command line's options of the same names. What they leave open is taken
    from the file where it is plain, and is reported in `Dataset.summary`.

    Args:
        single: one series is expected, so a plain table or 2-D array is `[time, features]`.
            Otherwise it is `[count, time]`.
        layout: `"rows"` or `"columns"` for a series in each, `"steps"` for a time step in each row
            and a feature in each column.
        label: the column of class labels: a name, a number from 1, `"last"` or `"none"`.
        time: likewise, the column or columns of time stamps, the most significant first.
        id: the columns that say which series a row belongs to.
        ignore: columns to leave out.
        keep: columns that are values, whatever they look like.
        values: the only columns that are values.
        labels: a file with a label for each series, or an array of the same `.npz`.
        interpolate: fill gaps linearly, rather than refuse them.
        header: the number of the row that names the columns, or `"none"`.
        decimal: `"."` or `","`.
        dates: `"dmy"`, `"mdy"` or `"ymd"`, for dates such as 01/02/03.
        sheet: the sheet of a workbook.
        array: the array of an `.npz` that holds the series.

    Raises:
        FileError: one line with the file, the row and the cause, for a fault or an ambiguity.

    >>> import pathlib, tempfile, softdtw.files
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "walks.csv")
    ...     _ = path.write_text("label;t1;t2;t3\\nup;0,5;1;2\\ndown;2;1;\\n")
    ...     found = softdtw.files.read(path)
    >>> [each.shape for each in found.series], found.labels
    ([(3, 1), (2, 1)], ['up', 'down'])
    """
    for name, value, allowed in (
        ("layout", layout, ("rows", "columns", "steps")),
        ("decimal", decimal, (".", ",")),
        ("dates", dates, ("dmy", "mdy", "ymd")),
    ):
        if value not in (None, *allowed):
            raise ValueError(
                f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}"
            )
    named = {
        "ignore": ignore,
        "label": label,
        "time": time,
        "id": id,
        "keep": keep,
        "values": values,
    }
    columns = {role: _listed(each) for role, each in named.items() if _listed(each)}
    choices = Choices(
        single, layout, columns, bool(labels), header, decimal, dates, sheet, encoding
    )
    file = Path(path)
    try:
        found = without_gaps(*_read(file, choices, array), interpolate)
        found = read_labels(Path(labels), file, found, encoding) if labels else found
    except FileError as error:
        raise FileError(f"{path}: {error.cause}", *error.options) from None
    except UnicodeError:
        cause = (
            f"{path}: not {encoding.removesuffix('-sig').upper()} text, nor named as another format"
        )
        raise FileError(cause, ("encoding", "NAME", "(cp1252, utf-16, ...)")) from None
    return found._replace(summary=f"{_size(found)}; {found.summary}")


def _listed(columns: Columns) -> list[str]:
    return [str(columns)] if isinstance(columns, str | int) else [*map(str, columns or ())]


def _read(file: Path, choices: Choices, array: str | None) -> tuple[Dataset, Place]:
    suffix = file.suffix.lower()
    if suffix not in OTHER_FORMATS:
        from softdtw.files.tables import read_table

        return read_table(file, choices)
    if choices.columns or choices.header is not None:
        raise FileError("only a table has columns to name or a header")
    if suffix == ".ts":
        return read_cases(file.read_text(choices.encoding))
    if suffix == ".ndjson":
        found = read_drawings(file.read_text(choices.encoding))
    else:
        found = read_arrays(file, choices.single, choices.layout, array)
    return found, lambda k, step, _: f"series {k + 1}, step {step + 1}"


def _size(found: Dataset) -> str:
    least, most = min(map(len, found.series)), max(map(len, found.series))
    steps = counted(most, "step") if least == most else f"{least} to {most} steps"
    features = counted(found.series[0].shape[1], "feature")
    labels = f", with {counted(len(set(found.labels)), 'label')}" if found.labels else ""
    return f"{len(found.series)} series of {steps} and {features}{labels}"
