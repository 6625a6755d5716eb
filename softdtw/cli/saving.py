"""The command's output files."""

import csv
import importlib.util
import io
import os
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softdtw.core.atomic import replacing
from softdtw.files.numerals import is_number

_TABLES = (".csv", ".tsv", ".npy")
_SUFFIXES = {"output": _TABLES, "centers": _TABLES, "plot": (".png", ".svg", ".pdf")}


class ResultTable(NamedTuple):
    columns: list[tuple[str, Sequence[Any]]]
    """Each with its name."""
    array: np.ndarray
    """What a `.npy` file holds instead."""


class Outcome(NamedTuple):
    summary: str
    tables: dict[str, ResultTable]
    """By the option that names its file."""
    draw: Callable[[Any], Any]
    """Draws on a matplotlib figure."""


def _targets(options: Namespace) -> dict[str, Path]:
    return {name: path for name in _SUFFIXES if (path := vars(options).get(name))}


def check_targets(options: Namespace) -> None:
    """Refuse, before any work is done, what could not be written after it."""
    taken = {os.path.realpath(path): "an input" for path in options.files}
    for name, path in _targets(options).items():
        real = Path(os.path.realpath(path))
        if path.suffix.lower() not in _SUFFIXES[name]:
            cause = f"the name must end in one of {', '.join(_SUFFIXES[name])}"
        elif str(real) in taken:
            cause = f"it would overwrite {taken[str(real)]}"
        elif not real.parent.is_dir():
            cause = "there is no such folder"
        elif real.exists() and not real.is_file():
            cause = "it is not a file"
        elif not all(os.access(each, os.W_OK) for each in (real.parent, real) if each.exists()):
            cause = "no permission to write there"
        elif name == "plot" and importlib.util.find_spec("matplotlib") is None:
            cause = "pictures need matplotlib: pip install matplotlib"
        else:
            taken[str(real)] = f"that of --{name}"
            continue
        raise ValueError(f"--{name} {path}: {cause}")


def save(options: Namespace, outcome: Outcome) -> None:
    for name, path in _targets(options).items():
        suffix = path.suffix.lower()
        with replacing(path) as draft, draft.open("wb") as file:
            if name == "plot":
                from matplotlib.figure import Figure

                figure = Figure(layout="constrained")
                outcome.draw(figure)
                figure.savefig(file, format=suffix[1:], dpi=120)
            elif suffix == ".npy":
                np.save(file, outcome.tables[name].array, allow_pickle=False)
            else:
                text = as_text(outcome.tables[name], "\t" if suffix == ".tsv" else ",")
                # Without the mark, spreadsheets garble whatever is not ASCII.
                file.write(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def as_text(table: ResultTable, separator: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    rows = zip(*([name, *cells] for name, cells in table.columns), strict=True)
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a user's text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not is_number(cell) else cell
