"""The command's arguments."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_METRICS = ("dtw", "soft-dtw", "divergence", "gromov")
_COSTS = ("sqeuclidean", "euclidean", "l1", "cosine")
_FORMATS = (
    "Files are .csv, .tsv or .txt tables, .npy, .npz, UEA .ts or Quick, Draw! .ndjson. "
    "A line of the output says how each was read."
)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The checked options, with `files`, and with `metric` and `gamma` settled."""
    parser = argparse.ArgumentParser(
        prog="softdtw",
        description="Align, average, cluster and classify time series.",
        epilog=f"{_FORMATS} See softdtw VERB --help for the options.",
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, purpose: str, result: str, **files: str) -> argparse.ArgumentParser:
        sub = verbs.add_parser(name, help=purpose, description=purpose, epilog=_FORMATS)
        for file, meaning in files.items():
            sub.add_argument("files", metavar=file, type=Path, action="append", help=meaning)
        _add_shared(sub, result, name)
        return sub

    align = verb("align", "compare two series", "the path", A="one series", B="another")
    align.add_argument(
        "--pick",
        nargs=2,
        type=_whole(1),
        metavar=("I", "J"),
        help="which series of A and of B, counted from 1, if the files hold several",
    )
    average = verb("barycenter", "average a set of series", "the average", FILE="the series")
    average.add_argument("--only", metavar="LABEL", help="average just the series with this label")
    cluster = verb("cluster", "group series by k-means", "their clusters", FILE="the series")
    cluster.add_argument("-k", "--clusters", type=_whole(1), required=True, metavar="K")
    cluster.add_argument("--centers", type=Path, metavar="FILE", help="write the centres here")
    cluster.add_argument("--seed", type=_whole(0), default=0, help="default: 0")
    cluster.add_argument(
        "--restarts", type=_whole(1), default=1, metavar="N", help="keep the best of N runs"
    )
    for each in (average, cluster):
        each.add_argument(
            "--length", type=_whole(1), metavar="STEPS", help="of an average (default: the mean)"
        )
    classify = verb(
        "classify",
        "label series by their nearest neighbours",
        "the predictions",
        TRAIN="labelled series",
        TEST="series to label; with labels of their own, the error is reported",
    )
    classify.add_argument(
        "-k", "--neighbors", type=_whole(1), default=1, metavar="K", help="that vote (default: 1)"
    )

    options = parser.parse_args(arguments)
    if options.metric is None:
        options.metric = _soft_metric(options.verb) if options.gamma else "dtw"
    if options.metric == "dtw" and options.gamma:
        parser.error("--metric dtw has no --gamma; use --metric divergence or soft-dtw")
    if options.gamma is None:
        options.gamma = 0.0 if options.metric in ("dtw", "gromov") else 1.0
    return options


def _soft_metric(verb: str) -> str:
    """The divergence compares better, but its average of unlike series zigzags."""
    return "soft-dtw" if verb == "barycenter" else "divergence"


def _add_shared(parser: argparse.ArgumentParser, result: str, verb: str) -> None:
    add = parser.add_argument_group("comparing").add_argument
    add("--metric", choices=_METRICS, help=f"default: dtw, or {_soft_metric(verb)} with --gamma")
    add("--gamma", type=_temperature, help="the smoothing (default: 1; for dtw and gromov, 0)")
    add("--band", type=_whole(0), metavar="STEPS", help="how far a path may leave the diagonal")
    add("--cost", choices=_COSTS, default=_COSTS[0], help=f"between steps (default: {_COSTS[0]})")
    add(
        "--z-normalize",
        "--z-normalise",
        action="store_true",
        help="give each feature of each series mean 0 and standard deviation 1",
    )
    add("--device", type=_device, default="cpu", help="cpu (the default), cuda or cuda:N")

    add = parser.add_argument_group("writing").add_argument
    add("-o", "--output", type=Path, metavar="FILE", help=f"write {result} as .csv, .tsv or .npy")
    add("--plot", type=Path, metavar="FILE", help="draw a picture as .png, .svg or .pdf")

    layout = "steps" if verb == "align" else "rows"
    columns = "A COLUMN is a name from the header, a number from 1, 'last' or 'none'."
    add = parser.add_argument_group("reading tables", columns).add_argument
    add(
        "--layout",
        choices=("rows", "columns", "steps"),
        help="a series in each row or each column, or a time step in each row and a feature in "
        f"each column (default: what the header shows, else {layout})",
    )
    add("--label", metavar="COLUMN", help="the class labels")
    add("--time", metavar="COLUMN", help="the time stamps, which are not compared")
    add("--id", metavar="COLUMN", help="which series a row belongs to")
    add("--ignore", metavar="COLUMN", action="append", default=[], help="leave out; may repeat")
    add("--header", metavar="ROW", help="the number of the row that names the columns, or 'none'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", type=_encoding, default="utf-8-sig", help="of text files (default: UTF-8)")


def _checked(convert: Callable[[str], Any], good: Callable[[Any], Any], wanted: str) -> Any:
    def read(text: str) -> Any:
        try:
            if good(value := convert(text)):
                return value
        except (ValueError, LookupError):
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, got {text!r}")

    return read


def _whole(least: int) -> Any:
    return _checked(int, lambda number: number >= least, f"a whole number of at least {least}")


_temperature = _checked(float, lambda gamma: 0 <= gamma < math.inf, "a number of at least 0")
_device = _checked(str.lower, re.compile(r"cpu|cuda(:\d+)?").fullmatch, "cpu, cuda or cuda:N")
_encoding = _checked(str, "a".encode, "a text encoding such as cp1252 or utf-16")
