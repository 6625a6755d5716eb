"""Tables and a picture of the series GAN: `python -m experiments.gan.series.table PATH...`."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from experiments.base import reseed
from experiments.gan.rows import measured, print_summary, run_folder
from experiments.gan.sample import load_generator
from experiments.gan.series.data import Labelled, SeriesSet
from experiments.gan.series.picture import MOST_FEATURES, draw_rows
from experiments.gan.series.quality import Source, quality
from experiments.tables import print_header

GANS = {"Soft-DTW": "soft_dtw", "Step by step": "euclidean"}
COLUMNS = {
    "two_sample_accuracy": "{:.0%}",
    "two_sample_independent": "{:.0%}",
    "two_sample_ridge": "{:.0%}",
    "roughness": "{:.2f}",
    "novelty": "{:.2f}",
    "accuracy_dtw": "{:.0%}",
    "accuracy_ridge": "{:.0%}",
    "cpu_seconds": "{:.0f}",
}
COPY_NOISE = 0.2  # of each feature's deviation in the series


def baselines(train: Labelled) -> dict[str, Source]:
    """Sources of samples that learn nothing, and the training series themselves."""

    def gaussian(k: int) -> Tensor:
        """From the mean and covariance of the class, stretched to the length of series k."""
        members = train.select(torch.where(train.labels == train.labels[k])[0]).series
        steps = len(train.series[k])
        stacked = torch.cat(
            [torch.nn.functional.interpolate(x.T[None], steps, mode="linear") for x in members]
        ).mT
        weights = torch.randn(len(stacked), 1, 1) / len(stacked) ** 0.5
        return stacked.mean(0) + (weights * (stacked - stacked.mean(0))).sum(0)

    def noisy_copy(k: int) -> Tensor:
        series = train.series[k]
        return series + COPY_NOISE * series.std(0, correction=0) * torch.randn_like(series)

    return {
        "Gaussian": lambda indices: [*map(gaussian, indices.tolist())],
        "Noisy copies": lambda indices: [*map(noisy_copy, indices.tolist())],
        "Training series": lambda indices: train.select(indices).series,
    }


def seeded_data(path: Path, seed: int) -> SeriesSet:
    """With the split that a run of this seed has."""
    torch.manual_seed(seed)
    return SeriesSet(str(path))


def print_table(path: Path, output: Path, seeds: range) -> None:
    print(f"\n{path.stem}\n")
    print_header("Source", *(name.replace("_", " ") for name in COLUMNS))
    for row, cost in GANS.items():
        options = "gan-series", f"--data.path={path}", f"--model.cost={cost}"
        runs = [measured(run_folder(output, row, seed), seed, *options) for seed in seeds]
        print_summary(row, COLUMNS, runs)
    results: dict[str, list[dict[str, float]]] = {}
    for seed in seeds:
        data = seeded_data(path, seed)
        for row, source in baselines(data.train).items():
            reseed(seed)
            results.setdefault(row, []).append(quality(source, data.train, data.held_out))
    for row, runs in results.items():
        print_summary(row, COLUMNS, runs)


def picture(paths: list[Path], output: Path) -> Figure:
    """Held-out series, and the first samples of each cost's first seed, none chosen."""
    sets = [seeded_data(path, 0) for path in paths]
    heights = [0.5 + 2.4 * min(data.train.series[0].shape[1], MOST_FEATURES) for data in sets]
    figure = Figure(figsize=(13, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(paths), squeeze=False, height_ratios=heights)[:, 0]
    for path, data, part in zip(paths, sets, parts, strict=True):
        rows = {"Real": data.held_out.select(torch.randperm(len(data.held_out.series)))}
        for row in GANS:
            checkpoint = run_folder(output / path.stem, row, 0) / "last.ckpt"
            rows[row] = load_generator(checkpoint).sample(len(data.train.series))
        draw_rows(rows, data.classes, data.features, part)
        part.suptitle(path.stem, x=0.005, ha="left", fontweight="bold")
    return figure


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="each as for --data.path")
    parser.add_argument("--seeds", type=int, default=3)
    given, output = parser.parse_args(args), Path("runs", "gan-series-table")
    for path in given.paths:
        print_table(path, output / path.stem, range(given.seeds))
    picture(given.paths, output).savefig(output / "samples.png", dpi=80)
    print(f"\nThe runs and samples.png are in {output}")


if __name__ == "__main__":
    main()
