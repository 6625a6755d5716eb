"""Label a file with a saved run: `python -m experiments.patterns.predict RUN FILE`.

It prints a CSV table with each series' class, and the stretches, features and events behind it.
"""

import csv
import sys
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from experiments.patterns.checkpoints import saved_estimator
from experiments.patterns.picture import pages, write_pages
from experiments.patterns.reading import Split, log_beside, read_split
from experiments.records import CHECKPOINT, read_checkpoint
from softdtw.files import FileError


def label(run: Path, file: Path, reading: dict[str, Any], picture: Path | None) -> None:
    checkpoint = read_checkpoint(run / CHECKPOINT if run.is_dir() else run)
    estimator = saved_estimator(checkpoint)
    if estimator.event_names_ and not log_beside(file).exists():
        raise ValueError(f"the run was trained with events, so it needs {log_beside(file)}")
    split = read_like_the_run(file, checkpoint, reading)
    explanations = estimator.explain(split.recordings)

    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["series", "class", "probability", "stretches", "features", "events"])
    for name, why in zip(split.names or (), explanations, strict=True):
        stretches = " ".join(f"{start}:{stop}" for start, stop in why.stretches)
        features = "; ".join(
            split.features[k] if split.features else str(k + 1) for k in why.features
        )
        events = "; ".join(f"{event} at {step:g}" for step, event in why.events)
        table.writerow([name, why.label, f"{why.probability:.3f}", stretches, features, events])
    if split.labels:
        right = sum(why.label == own for why, own in zip(explanations, split.labels, strict=True))
        print(f"{right} of {len(explanations)} agree with the file's labels", file=sys.stderr)
    if picture:
        write_pages(pages(split, explanations, estimator.classes_.tolist()), picture)


def read_like_the_run(file: Path, checkpoint: dict[str, Any], given: dict[str, Any]) -> Split:
    """With the run's reading options under those `given`. The file need not have labels."""
    saved = checkpoint["config"]["data"].get("init_args", {}).get("reading") or {}
    options = {key: each for key, each in saved.items() if key not in ("name", "label", "labels")}
    features = checkpoint.get("feature_names")
    # A column's place is not passed on: in a file without labels it would take a step away.
    if (column := str(saved.get("label", "last"))) != "last" and not column.isdigit():
        try:
            return read_split(file, {**options, "label": column, **given}, features)
        except FileError:
            pass
    return read_split(file, {**options, **given}, features)


def main(args: list[str] | None = None) -> None:
    parser = ArgumentParser(prog="python -m experiments.patterns.predict", description=__doc__)
    parser.add_argument("run", type=Path, help="A run's folder, or a checkpoint.")
    parser.add_argument("file", type=Path, help="The series to label.")
    parser.add_argument("--picture", type=Path | None, help="A PDF file for the explanations.")
    parser.add_argument(
        "--reading", type=dict[str, Any], default={}, help="As in --reading.layout columns."
    )
    given = parser.parse_args(args)
    if given.picture and given.picture.suffix != ".pdf":
        parser.error("--picture must end in .pdf")
    try:
        label(given.run, given.file, given.reading, given.picture)
    except FileError as error:
        sys.exit("error: " + error.describe(lambda name, value: f"--reading.{name} {value}"))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
