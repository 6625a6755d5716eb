"""The command's arguments."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_METRICS = ("dtw", "soft-dtw", "divergence", "gromov")
_COSTS = ("sqeuclidean", "euclidean", "l1", "cosine")
PER_FILE = ("labels", "sheet", "array")
"""The options that may be given once for each file."""
_FORMATS = (
    "Files are tables (text, .xlsx or .parquet), .npy, .npz, UEA .ts or Quick, Draw! .ndjson. "
    "A line of the output says how each was read."
)


class Verb(NamedTuple):
    purpose: str
    result: str
    """What `--output` holds."""
    files: dict[str, str]
    """The name and the meaning of each input file."""
    add_options: Callable[[argparse.ArgumentParser], None]
    """Adds the options that only this verb has."""
    prints_table: Callable[[list[Any]], bool]
    """Whether, given the datasets, the result goes to standard output without `--output`."""
    single: bool = False
    """Whether each file is expected to hold one series, unless `--pick` chooses from several."""
    whole: bool = True
    """Whether it compares whole series, as bands, divergences and Gromov-DTW need."""


def _add_pick(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pick",
        nargs=2,
        type=_whole(1),
        metavar=("I", "J"),
        help="which series of each file, counted from 1, if the files hold several",
    )


def _add_find(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-k", "--matches", type=_whole(1), metavar="K", help="the most (default: 1, or all below T)"
    )
    add("--threshold", type=_number, metavar="T", help="the greatest value that a match may have")
    _add_pick(parser)


def _add_barycenter(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", metavar="LABEL", help="average just the series with this label")
    _add_length(parser)


def _add_cluster(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--clusters", type=_whole(1), required=True, metavar="K")
    add("--centers", type=Path, metavar="FILE", help="write the centres here")
    add("--seed", type=_whole(0), default=0, help="default: 0")
    add("--restarts", type=_whole(1), default=1, metavar="N", help="keep the best of N runs")
    _add_length(parser)


def _add_classify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-k", "--neighbors", type=_whole(1), default=1, metavar="K", help="that vote (default: 1)"
    )


def _add_length(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--length", type=_whole(1), metavar="STEPS", help="of an average (default: the mean)"
    )


VERBS = {
    "align": Verb(
        "compare two series",
        "the path",
        {"A": "one series", "B": "another"},
        _add_pick,
        prints_table=lambda datasets: False,
        single=True,
    ),
    "find": Verb(
        "find a short series in a long one",
        "the matches",
        {"QUERY": "the series to look for", "RECORDING": "the series to look in"},
        _add_find,
        prints_table=lambda datasets: True,
        single=True,
        whole=False,
    ),
    "barycenter": Verb(
        "average a set of series",
        "the average",
        {"FILE": "the series"},
        _add_barycenter,
        prints_table=lambda datasets: True,
    ),
    "cluster": Verb(
        "group series by k-means",
        "their clusters",
        {"FILE": "the series"},
        _add_cluster,
        prints_table=lambda datasets: True,
    ),
    "classify": Verb(
        "label series by their nearest neighbours",
        "the predictions",
        {
            "TRAIN": "labelled series",
            "TEST": "series to label; with labels of their own, the error is reported",
        },
        _add_classify,
        prints_table=lambda datasets: datasets[1].labels is None,
    ),
}


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The checked options, with `files`, and with `metric` settled."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="softdtw",
        description="Align, search, average, cluster and classify time series.",
        epilog=f"{_FORMATS} See softdtw VERB --help for the options.",
    )
    subparsers = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    # Building every verb's parser would take longer than comparing two short series.
    for name in [name for name in arguments[:1] if name in VERBS] or VERBS:
        verb = VERBS[name]
        sub = subparsers.add_parser(
            name, help=verb.purpose, description=verb.purpose, epilog=_FORMATS
        )
        for file, meaning in verb.files.items():
            sub.add_argument("files", metavar=file, type=Path, action="append", help=meaning)
        verb.add_options(sub)
        _add_comparing(sub, name)
        _add_writing(sub, verb)
        _add_reading(sub, verb)

    options = parser.parse_args(arguments)
    for name in PER_FILE:
        if len(getattr(options, name) or ()) > len(options.files):
            parser.error(f"--{name} is given more often than there are files")
    if options.metric is None:
        averages = options.verb == "barycenter" and options.gamma is None
        options.metric = _soft_metric(options.verb) if options.gamma or averages else "dtw"
    if options.metric == "dtw" and options.gamma:
        parser.error(f"--metric dtw has no --gamma; use --metric {_soft_metric(options.verb)}")
    if options.metric == "gromov" and (options.steps or options.warp_penalty is not None):
        parser.error("--metric gromov has no --steps and no --warp-penalty")
    return options


def _soft_metric(verb: str) -> str:
    """The divergence compares whole series better, and plain soft-DTW averages better."""
    return "soft-dtw" if verb in ("barycenter", "find") else "divergence"


def _add_comparing(parser: argparse.ArgumentParser, verb: str) -> None:
    add, whole = parser.add_argument_group("comparing").add_argument, VERBS[verb].whole
    metric, gamma = f"dtw, or {_soft_metric(verb)} with --gamma", "0.1; for dtw and gromov, 0"
    if verb == "barycenter":
        metric, gamma = "soft-dtw", "from the data; for divergence, 0.1"
    penalty = "3 times gamma for divergence, else 0" if whole else "from the query"
    add("--metric", choices=_METRICS if whole else _METRICS[:2], help=f"default: {metric}")
    add("--gamma", type=_not_negative, help=f"the smoothing (default: {gamma})")
    if whole:
        add("--band", type=_whole(0), metavar="STEPS", help="how far a path may leave the diagonal")
    add(
        "--warp-penalty",
        type=_not_negative,
        metavar="COST",
        help=f"of a step that is not diagonal (default: {penalty})",
    )
    add("--steps", choices=("monotonic", "symmetric2"), help="another rule for the path's steps")
    add("--cost", choices=_COSTS, default=_COSTS[0], help=f"between steps (default: {_COSTS[0]})")
    add(
        "--z-normalize",
        "--z-normalise",
        action="store_true",
        help="give each feature of each series mean 0 and standard deviation 1"
        if whole
        else "put both in the units in which the recording has mean 0 and standard deviation 1",
    )
    add("--device", type=_device, default="cpu", help="cpu (the default), cuda or cuda:N")


def _add_writing(parser: argparse.ArgumentParser, verb: Verb) -> None:
    add = parser.add_argument_group("writing").add_argument
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"write {verb.result} as .csv, .tsv or .npy",
    )
    add("--plot", type=Path, metavar="FILE", help="draw a picture as .png, .svg or .pdf")


def _add_reading(parser: argparse.ArgumentParser, verb: Verb) -> None:
    layout = "steps" if verb.single else "rows"
    add = parser.add_argument_group("reading files").add_argument
    add(
        "--layout",
        choices=("rows", "columns", "steps"),
        help="a series in each row or each column, or a time step in each row and a feature in "
        f"each column (default: what the header shows, else {layout})",
    )
    add("--interpolate", action="store_true", help="fill gaps linearly, rather than refuse them")
    each = "; repeat it for the second file" * (len(verb.files) > 1)
    add("--labels", metavar="FILE", action="append", help=f"a label for each series{each}")
    add("--sheet", metavar="NAME", action="append", help=f"of a workbook{each}")
    add("--array", metavar="NAME", action="append", help=f"of an .npz{each}")
    add("--dates", choices=("dmy", "mdy", "ymd"), help="the order in dates such as 01/02/03")
    add("--header", metavar="ROW", help="the number of the row that names the columns, or 'none'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", type=_encoding, default="utf-8-sig", help="of text files (default: UTF-8)")

    columns = "A COLUMN is a name, a number from 1, 'last' or 'none'. All but --label may repeat."
    add = parser.add_argument_group("naming the columns of tables", columns).add_argument
    add("--label", metavar="COLUMN", help="the class labels")
    for option, meaning in {
        "--time": "the time stamps, which order the steps and are not compared",
        "--id": "which series a row belongs to",
        "--values": "compare only these",
        "--keep": "these are values, whatever they look like",
        "--ignore": "leave these out",
    }.items():
        add(option, metavar="COLUMN", action="append", help=meaning)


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


_number = _checked(float, math.isfinite, "a number")
_not_negative = _checked(float, lambda number: 0 <= number < math.inf, "a number of at least 0")
_device = _checked(str.lower, re.compile(r"cpu|cuda(:\d+)?").fullmatch, "cpu, cuda or cuda:N")
_encoding = _checked(str, "a".encode, "a text encoding such as cp1252 or utf-16")
