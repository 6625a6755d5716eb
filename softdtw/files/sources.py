"""pandas reads the cells of a table from text, a workbook or Parquet."""

import csv
import io
import re
import warnings
import zipfile
from itertools import compress, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from softdtw.files import header
from softdtw.files.dataset import Choices, FileError, counted, quoted
from softdtw.files.grid import Grid
from softdtw.files.names import named_columns, role_of
from softdtw.files.numerals import MISSING

_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+Z?")
_PLAIN_KEY = re.compile(r"0|-?[1-9]\d{0,8}")


def read_grid(path: Path, choices: Choices) -> Grid:
    suffix = path.suffix.lower()
    if suffix not in (".xlsx", ".parquet"):
        with path.open(encoding=choices.encoding) as file:
            try:
                return _from_text(file, choices)
            except (csv.Error, pd.errors.ParserError) as error:
                raise FileError(f"badly quoted or ragged rows ({str(error).strip()})") from None
    try:
        with path.open("rb") as data:
            if suffix == ".parquet":
                frame = pd.read_parquet(data)
                frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex))
                numbers = frame.select_dtypes(["integer", "floating"])  # these may be nullable
                frame = frame.astype({k: float for k in numbers if numbers[k].hasnans})
                numbered = frame.set_axis(range(frame.shape[1]), axis=1)
                return Grid.of(numbered, 1, [*map(str, frame.columns)], ".")
            book = pd.read_excel(data, None, header=None, na_filter=False, engine="openpyxl")
    except ImportError:
        raise FileError(f"{suffix} needs more packages: pip install openpyxl pyarrow") from None
    except (ValueError, TypeError, KeyError, SyntaxError, zipfile.BadZipFile) as error:
        raise FileError(f"not a plain {suffix} table ({error!s:.80})") from None
    sheets = [name for name, sheet in book.items() if not sheet.empty]
    meant = [name for name in sheets if str(choices.sheet or name).lower() == name.lower()]
    if len(meant) != 1:
        raise FileError(f"its sheets with cells are {sheets!s:.200}", ("sheet", "NAME"))
    # As text, a sheet has its titles and its header found like those of any table.
    text = book[meant[0]].to_csv(header=False, index=False, sep="\t", lineterminator="\n")
    grid = _from_text(io.StringIO(text), choices._replace(decimal=choices.decimal or "."), "\t")
    grid.notes[0] = f"sheet {quoted(meant[0])}"
    return grid


def _from_text(file: TextIO, choices: Choices, separator: str = "") -> Grid:
    lines = list(islice(file, 200))
    separator = separator or header.find_separator(lines, choices.decimal)
    top, first, notes = header.find_header(header.all_rows(file, separator), choices.header)
    names = header.column_names(top, first[0], lines) if top else []
    mark = choices.decimal or header.find_mark(first, separator, bool(names))
    start, width = first[0].number, max(len(names), *(len(row.cells) for row in first))

    def rest() -> TextIO:
        file.seek(0)
        list(islice(header.records(file, separator), start - 1))
        return file

    def parse(width: int) -> Grid:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                rest(),
                sep=r"\s+" if separator == " " else separator,
                names=range(width),
                decimal=mark or "\1",  # until the mark is known, fractions stay text
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                **_column_types(first, names, width, choices),
            )
        return Grid.of(frame, start, names, mark)

    try:
        grid = parse(width)
    except pd.errors.ParserError:  # a later row is longer, unless this refuses its quotes
        grid = parse(max(len(row.cells) for row in header.all_rows(file, separator)))
    grid.notes += [*[f"{header.SEPARATORS[separator]}-separated"] * (width > 1), *notes]
    _make_rectangular(grid, rest(), separator, choices.layout == "rows")
    return grid


def _column_types(first: list[header.Row], names: list[str], width: int, choices: Choices) -> dict:
    """The options of `read_csv` that keep labels and ids such as 007 and NA as they are written."""
    roles = dict(enumerate(map(role_of, names))) | dict(named_columns(choices, names, width))
    keys = [k for k, role in roles.items() if role in ("label", "id")]
    columns = {k: [cells[k] for _, cells in first if k < len(cells)] for k in keys}
    keys = [k for k in keys if not all(map(_PLAIN_KEY.fullmatch, columns[k]))]
    options: dict[str, Any] = {"na_values": MISSING}
    if width > 50:  # the options below cost time for each column, and converters for each row
        padded = dict.fromkeys(keys, " {}".format)  # with a space, pandas does not see NA
        return options | {"converters": padded, "low_memory": False}
    moments = [k for k, cell in enumerate(first[0].cells) if _ISO_MOMENT.fullmatch(cell)]
    if moments := [k for k in moments if roles.get(k) in (None, "time")]:
        options |= {"parse_dates": moments, "date_format": "ISO8601"}
    if keys:
        options["dtype"] = dict.fromkeys(keys, str)
        options["na_values"] = {k: MISSING for k in range(width) if k not in keys}
    return options


def _make_rectangular(grid: Grid, lines: TextIO, separator: str, ragged: bool) -> None:
    """Drop blank rows and the empty columns at the right, and refuse rows of another length."""
    filled, named = grid.filled(), [k for k, name in enumerate(grid.names) if name]
    width = 1 + max([0, *named[-1:], *np.flatnonzero(filled.any(0))[-1:]])
    if width > len(grid.names) > 0:
        row = grid.rows[filled[:, len(grid.names) :].any(1).argmax()]
        cause = f"row {row}: a ragged row, longer than the header's {len(grid.names)} names"
        raise FileError(cause, ("header", "none", "if those are a title"))
    # To pandas a short row, a blank one and one that ends in NaN all look the same.
    unsure, kept = ~filled[:, width - 1], np.ones(len(filled), bool)
    texts = (cells for _, cells in grid.texts.values() if cells.dtype.kind != "M" and unsure.any())
    if any(cells.str.contains("\n").any() for cells in texts):
        rows: Any = compress(header.records(lines, separator), unsure.tobytes())
    else:  # each line is a row, so only these need be split
        rows = header.records(compress(lines, unsure.tobytes()), separator)
    for row, cells in zip(np.flatnonzero(unsure), rows, strict=False):
        kept[row] = any(map(str.strip, cells))
        if kept[row] and len(cells) < width and not ragged:
            cause = f"row {grid.rows[row]}: a ragged row, with {len(cells)} of {width} cells"
            raise FileError(cause, ("layout", "rows", "if each row is a series of its own length"))
    end = len(kept) - kept[::-1].argmax()
    if width == 1 and (kept[1:] & kept[:-1]).any():  # a blank is a gap, unless all is double-spaced
        kept[:end] = True
    if blanks := end - kept.sum():
        grid.notes.append(f"{counted(blanks, 'blank row')} skipped")
    rows = kept if blanks else slice(end)
    grid.values, grid.rows = grid.values[rows, :width], grid.rows[rows]
    grid.texts = {k: (codes[rows], cells) for k, (codes, cells) in grid.texts.items() if k < width}
    del grid.names[width:]
