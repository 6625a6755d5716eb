"""Series from users' files, as NumPy arrays. Nothing here imports torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from softdtw.files.arrays import read_arrays
from softdtw.files.cells import read_cells
from softdtw.files.dataset import Dataset, FileError, counted
from softdtw.files.quickdraw import read_drawings
from softdtw.files.roles import Named
from softdtw.files.tables import read_table
from softdtw.files.uea import read_cases

__all__ = ["Dataset", "FileError", "read"]

LAYOUTS = ("rows", "columns", "steps")
TABLES = (".csv", ".tsv", ".txt")
_ARRAYS = (".npy", ".npz")
_TEXT_READERS = {".ts": read_cases, ".ndjson": read_drawings}


def read(
    path: str | os.PathLike[str],
    *,
    single: bool = False,
    layout: str | None = None,
    label: str | int | None = None,
    time: str | int | None = None,
    id: str | int | None = None,
    ignore: str | int | Sequence[str | int] = (),
    header: str | int | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Dataset:
    """The series in a `.csv`, `.tsv`, `.txt`, `.npy`, `.npz`, UEA `.ts` or Quick, Draw! `.ndjson`.

    The keywords are the command line's options of the same names. What they leave open is taken
    from the file where it is plain, and is reported in `Dataset.summary`.

    Args:
        single: one series is expected, so a plain table or 2-D array is `[time, features]`.
            Otherwise it is `[count, time]`.
        layout: `"rows"` or `"columns"` for a series in each, `"steps"` for a time step in each row
            and a feature in each column.
        label: the column of class labels: a name, a number from 1, `"last"` or `"none"`.
        time: likewise, the column of time stamps.
        id: likewise, the column that says which series a row belongs to.
        ignore: a column or columns to leave out.
        header: the number of the row that names the columns, or `"none"`.
        decimal: `"."` or `","`.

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
    if layout not in (None, *LAYOUTS):
        raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}, got {layout!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    ignored = (ignore,) if isinstance(ignore, str | int) else tuple(ignore)
    file, named = Path(path), Named(label, time, id, ignored)
    suffix = file.suffix.lower()
    try:
        if suffix in TABLES:
            table = read_cells(file.read_text(encoding), header, decimal)
            found = read_table(table, file.name, single, layout, named)
        elif suffix not in (*_ARRAYS, *_TEXT_READERS):
            known = ", ".join((*TABLES, *_ARRAYS, *_TEXT_READERS))
            raise FileError(f"the name must end in one of {known}; save a spreadsheet as CSV")
        elif named != Named() or header is not None:
            raise FileError("only a table has columns to name or a header")
        elif suffix in _ARRAYS:
            found = read_arrays(file, single, layout)
        else:
            found = _TEXT_READERS[suffix](file.read_text(encoding))
    except FileError as error:
        raise FileError(f"{path}: {error}") from None
    except UnicodeError:
        name = encoding.removesuffix("-sig").upper()
        raise FileError(
            f"{path}: not {name} text; save it as UTF-8, or pass --encoding (cp1252, utf-16, ...)"
        ) from None
    return found._replace(summary=f"{_size(found)}; {found.summary}")


def _size(found: Dataset) -> str:
    least, most = min(map(len, found.series)), max(map(len, found.series))
    steps = counted(most, "step") if least == most else f"{least} to {most} steps"
    features = counted(found.series[0].shape[1], "feature")
    labels = f", with {counted(len(set(found.labels)), 'label')}" if found.labels else ""
    return f"{len(found.series)} series of {steps} and {features}{labels}"
