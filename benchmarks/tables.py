"""Reading a long table of about 50 MB, beside `pandas.read_csv` on the same file.

    python -m benchmarks.tables

Each figure is from a fresh process that has imported what it needs: the least processor time of
three runs, and the growth of its peak memory. pandas only reads the cells, unless the row says that
it parses the dates too. Linux only.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import softdtw.files.tables
from benchmarks.memory import peak_megabytes

SERIES, STEPS = 1000, 1000


def tables() -> Iterator[tuple[str, pd.DataFrame, dict[str, Any], dict[str, Any]]]:
    """Each with its name, the options that spell it, and those that pandas needs to read it."""
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(SERIES, STEPS, 3)).cumsum(1).reshape(-1, 3).round(6)
    ids, steps = np.indices((SERIES, STEPS)).reshape(2, -1)
    days = pd.date_range("2020-01-01", periods=STEPS)
    names = np.array([f"store {k}" for k in range(SERIES)])[ids]
    table = pd.DataFrame({"id": names, "date": days.astype(str)[steps]})
    table[["x", "y", "z"]] = walks
    yield "names and ISO dates", table, {}, {}
    yield "numbers for ids and time", table.assign(id=ids + 10**6, date=steps + 10**9), {}, {}
    mixed = table.sort_values("date", ascending=False, kind="stable")
    yield "series interleaved, newest first", mixed, {}, {}
    yield "a column of row numbers", table.rename_axis("row_id").reset_index(), {}, {}
    european = {"sep": ";", "decimal": ","}
    dotted = table.assign(date=days.strftime("%d.%m.%Y")[steps])
    yield "decimal commas, day first", dotted, european, european
    gaps = table.assign(z=table["z"].mask((rng.random(len(table)) < 0.01) & (steps > 0)))
    yield "gaps to interpolate", gaps, {}, {}
    moments = pd.date_range("2020-01-01", periods=len(table), freq="7s").astype(str)
    yield (
        "no two stamps alike; pandas parses them",
        table.assign(date=moments),
        {},
        {"parse_dates": ["date"]},
    )


def measure(job: Callable[[], Any]) -> tuple[float, float]:
    memory, times = peak_megabytes(job), []
    for _ in range(3):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times), memory


def measure_apart(job: Callable[[], Any]) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, job).result()


def rows(path: Path) -> Iterator[list[str]]:
    for name, table, spelling, options in tables():
        table.to_csv(path, index=False, **spelling)
        ours = measure_apart(partial(softdtw.files.read, path, interpolate=True))
        theirs = measure_apart(partial(pd.read_csv, path, **options))
        yield [
            name,
            f"{path.stat().st_size / 1e6:.0f} MB",
            *(f"{seconds:.2f} s, {memory:.0f} MB" for seconds, memory in (ours, theirs)),
            f"{ours[0] / theirs[0]:.1f}, {ours[1] / theirs[1]:.1f}",
        ]


def main() -> None:
    from benchmarks.timing import print_table  # it imports torch, which the readers do without

    with tempfile.TemporaryDirectory() as folder:
        header = ["table", "size", "`files.read`", "pandas", "ratios of time, memory"]
        print_table(header, rows(Path(folder, "long.csv")))


if __name__ == "__main__":
    main()
