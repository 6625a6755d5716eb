"""The rows of the tables in `docs/gan.md`: a run for each seed, and their mean and range."""

import json
import time
from pathlib import Path
from statistics import mean

from experiments.tables import fit, print_row


def run_folder(output: Path, row: str, seed: int) -> Path:
    return output / row.lower().replace(",", "").replace(" ", "-") / str(seed)


def measured(folder: Path, seed: int, config: str, *options: str) -> dict[str, float]:
    """A run's results. A finished run is not repeated: delete its folder to measure it again."""
    file = folder / "row.json"
    if not file.exists():
        start = time.process_time()
        results = fit(config, seed, f"--run_dir={folder}", *options).results
        file.write_text(json.dumps({**results, "cpu_seconds": time.process_time() - start}))
    return json.loads(file.read_text())


def print_summary(row: str, columns: dict[str, str], runs: list[dict[str, float]]) -> None:
    """`columns` gives the format of each result."""
    cells = []
    for name, style in columns.items():
        values = [run[name] for run in runs if name in run]
        middle, least, most = (style.format(f(values)) if values else "" for f in (mean, min, max))
        cells.append(middle if least == most else f"{middle} ({least}–{most})")
    print_row(row, *cells)
