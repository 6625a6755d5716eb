"""Draw samples from a checkpoint: `python -m experiments.gan.sample CHECKPOINT samples.npy`."""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.nn.utils.rnn import pad_sequence

from experiments.gan.networks import Generator
from experiments.gan.quality import draw_grid
from experiments.gan.series.data import Labelled
from experiments.gan.series.generator import SeriesGenerator
from experiments.gan.series.picture import draw_rows
from experiments.records import read_checkpoint
from softdtw.cli.saving import ResultTable, as_text
from softdtw.core.atomic import replacing

FILES, PICTURES = (".npy", ".npz", ".csv"), (".png", ".pdf", ".svg")


def load_generator(checkpoint: str | Path) -> Any:
    """The trained `Generator` or `SeriesGenerator`, on the CPU. The data is not needed."""
    weights = {
        name.removeprefix("generator."): each
        for name, each in read_checkpoint(checkpoint)["state_dict"].items()
        if name.startswith("generator.")
    }
    if "network.codes" in weights:
        return SeriesGenerator.from_weights(weights).requires_grad_(False)
    if "waves" not in weights:
        raise ValueError(f"{checkpoint} is not from a GAN")
    generator = Generator(length=len(weights["waves"]), codes=len(weights["codes"]))
    generator.load_state_dict(weights)
    return generator.requires_grad_(False)


def write_file(samples: Labelled, classes: list[str], features: list[str], file: Path) -> None:
    """In a form that `softdtw.files.read` reads back. Arrays are padded with NaN."""
    padded = pad_sequence(samples.series, batch_first=True, padding_value=math.nan).numpy()
    lengths = np.array([*map(len, samples.series)])
    labels = np.array(classes)[samples.labels.numpy()] if classes else None
    if file.suffix == ".npy":
        np.save(file, padded)
    elif file.suffix == ".npz":
        arrays: dict[str, Any] = {} if labels is None else {"labels": labels}
        np.savez(file, series=padded, lengths=lengths, **arrays)
    else:
        ids, steps = (np.arange(padded.shape[1]) < lengths[:, None]).nonzero()
        names = features or [f"feature_{k + 1}" for k in range(padded.shape[2])]
        columns = [("id", ids + 1), *([] if labels is None else [("label", labels[ids])])]
        columns += [("step", steps), *zip(names, padded[ids, steps].T, strict=True)]
        table = ResultTable([(name, cells.tolist()) for name, cells in columns], padded)
        file.write_text(as_text(table, ","), "utf-8")


def write_samples(checkpoint: str, output: Path, count: int, label: str | None, seed: int) -> None:
    generator = load_generator(checkpoint)
    names = read_checkpoint(checkpoint).get("names", {"classes": [], "features": ["x", "y"]})
    classes, features = names["classes"], names["features"]
    if label is not None and label not in classes:
        known = f"its classes are {', '.join(classes)}" if classes else "it has no classes"
        raise ValueError(f"{checkpoint} cannot draw the label {label!r}: {known}")
    torch.manual_seed(seed)
    if isinstance(generator, Generator):
        samples = Labelled([*generator.sample(count)], torch.zeros(count, dtype=torch.long))
    else:
        samples = generator.sample(count, None if label is None else classes.index(label))
    with replacing(output) as file:
        if output.suffix in FILES:
            write_file(samples, classes, features, file)
        elif isinstance(generator, Generator):
            figure = Figure(figsize=(8, 8), layout="constrained")
            draw_grid(figure.subplots(), torch.stack(samples.series), math.ceil(count**0.5))
            figure.savefig(file)
        else:
            draw_rows({"Samples": samples}, classes, features).savefig(file)


def main(args: list[str] | None = None) -> None:
    endings = ", ".join(FILES + PICTURES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("output", type=Path, help=f"a file or a picture: {endings}")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--label", help="draw only this class")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(args)
    if given.output.suffix not in FILES + PICTURES:
        parser.error(f"the output must end in {endings}")
    if given.count < 1:
        parser.error(f"--count must be at least 1, got {given.count}")
    try:
        write_samples(**vars(given))
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
