"""A table and picture of the pen trajectories' GAN: `python -m experiments.gan.table FILE`."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import softdtw
from experiments.base import reseed
from experiments.gan.data import Trajectories
from experiments.gan.quality import draw_grid, dtw_in_any_pose, posed, quality
from experiments.gan.rows import measured, print_summary, run_folder
from experiments.gan.sample import load_generator
from experiments.tables import print_header

UPRIGHT = {
    "Soft-DTW": ["gan"],
    "Soft-DTW with critic": ["gan-critic"],
    "Euclidean": ["gan", "--model.cost=euclidean"],
}
ROTATED = {
    "Rotated, Gromov-DTW": ["gan-gromov"],
    "Rotated, soft-DTW": ["gan-gromov", "--model.cost=soft_dtw", "--model.warp_penalty=0.3"],
}
COLUMNS = {
    "two_sample_accuracy": "{:.0%}",
    "shape_error": "{:.3f}",
    "roughness": "{:.2f}",
    "rarest_class_share": "{:.2f}",
    "novelty": "{:.2f}",
    "cpu_seconds": "{:.0f}",
}


def ideal(path: str, seed: int) -> dict[str, float]:
    """The results that fresh real curves get in place of samples."""
    reseed(seed)
    data = Trajectories(path)
    count = min(2 * len(data.held_out), len(data.train) // 2)
    fresh, rest = data.train[:count], data.train[count:]
    return quality(fresh, data.held_out, data.held_out_labels, rest, any_pose=False)


def picture(path: str, output: Path) -> Figure:
    """The first samples of each row's first seed, none chosen."""
    reseed(0)
    real = Trajectories(path).held_out
    figure = Figure(figsize=(11, 8), layout="constrained")
    top, *axes = figure.subplots(1 + len(UPRIGHT) + len(ROTATED))
    draw_grid(top, real[:48], 24, "Real", color="0.3", linewidth=1.2)
    for ax, row in zip(axes, [*UPRIGHT, *ROTATED], strict=True):
        samples = load_generator(run_folder(output, row, 0) / "last.ckpt").sample(48)
        if row in ROTATED:
            nearest = softdtw.nearest_neighbors(samples, real, metric=dtw_in_any_pose)[1][:, 0]
            samples, row = posed(samples, real[nearest]), f"{row} (turned upright)"
        draw_grid(ax, samples, 24, row, linewidth=1.2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a file of trajectories, as for --data.path")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    path, seeds = arguments.path, range(arguments.seeds)
    output = Path("runs", "gan-table", Path(path).name.split(".")[0])
    print_header("Generator", *(name.replace("_", " ") for name in COLUMNS))
    for row, command in (UPRIGHT | ROTATED).items():
        options = [*command, f"--data.path={path}"]
        print_summary(
            row, COLUMNS, [measured(run_folder(output, row, s), s, *options) for s in seeds]
        )
    print_summary("Real curves", COLUMNS, [ideal(path, seed) for seed in seeds])
    picture(path, output).savefig(output / "samples.png", dpi=80)
    print(f"\nThe runs and samples.png are in {output}")


if __name__ == "__main__":
    main()
