"""Four averages of drawings, as drawn and rotated: `python -m experiments.barycenter.compare`."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

import softdtw
from experiments.curves import rotate_randomly, standardize
from experiments.tables import print_header, print_row
from softdtw import files

Drawings = list[Tensor]
MOST_DRAWINGS = 200  # of each file


def prepared(drawings: Drawings, points: int = 64) -> Tensor:
    """Without the place, size and pace of each drawing, which the usual averages cannot ignore."""
    return standardize(softdtw.resample(drawings, points, by="arc"))


METHODS: dict[str, Callable[[Drawings], Tensor]] = {
    "Euclidean mean": lambda drawings: prepared(drawings).mean(0),
    "DBA": lambda drawings: softdtw.barycenter(prepared(drawings), gamma=0.0),
    "Soft-DTW": lambda drawings: softdtw.barycenter(prepared(drawings)),
    "Gromov-DTW": lambda drawings: softdtw.gromov_barycenter(drawings).series,
}


def rotated(drawings: Drawings, seed: int) -> Drawings:
    torch.manual_seed(seed)
    return [rotate_randomly(each[None])[0] for each in drawings]


def poses(drawing: Tensor, angles: int = 36) -> Tensor:
    """`[2 * angles, points, 2]`: the drawing and its mirror image, turned all the way round."""
    ink = torch.view_as_complex(prepared([drawing], 128)[0].contiguous())
    turns = torch.exp(2j * torch.pi * torch.arange(angles) / angles)[:, None]
    return torch.view_as_real(torch.cat([ink * turns, ink.conj() * turns]))


def ink_distances(average: Tensor, drawing: Tensor) -> Tensor:
    """For each pose of `average`, the mean distance from either's ink to the other's nearest.

    This is the chamfer distance. It ignores the order of points, and so favours no method.
    """
    gaps = torch.cdist(poses(average), prepared([drawing], 128)[0])
    return (gaps.amin(1).mean(1) + gaps.amin(2).mean(1)) / 2


def unlikeness(average: Tensor, held_out: Drawings) -> float:
    """The ink distance, in the best pose, to the three held-out drawings most like `average`."""
    least = torch.stack([ink_distances(average, each).min() for each in held_out])
    return float(least.topk(min(3, len(least)), largest=False).values.mean())


def upright(average: Tensor, members: Drawings) -> Tensor:
    """The pose most like the members as drawn, for an average with no orientation of its own."""
    distances = torch.stack([ink_distances(average, each) for each in members])
    return poses(average)[distances.sum(0).argmin()]


def picture(rows: dict[str, list[list[Tensor]]]) -> Figure:
    """Each row has two halves: a member, then the averages."""
    figure = Figure(figsize=(11.5, 1.2 * len(rows) + 0.6), dpi=90, layout="constrained")
    for side, half in enumerate(figure.subfigures(1, 2, squeeze=False, wspace=0.08)[0]):
        half.suptitle(("As drawn", "Each drawing rotated at random")[side])
        grid = half.subplots(len(rows), 1 + len(METHODS), squeeze=False)
        for panels, (name, halves) in zip(grid, rows.items(), strict=True):
            for axes, curve, colour in zip(
                panels, halves[side], ["0.6", *"kkk", "C3"], strict=True
            ):
                axes.plot(*curve.T, color=colour, linewidth=1.2)
                axes.set(aspect="equal", adjustable="datalim", xticks=[], yticks=[], frame_on=False)
            panels[0].set_ylabel(name, parse_math=False)
        for axes, title in zip(grid[0], ["A member", *METHODS], strict=True):
            axes.set_title(title, size=9)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="Quick, Draw! .ndjson, one per class")
    parser.add_argument("--seeds", type=int, default=5, help="how many sets of rotations")
    parser.add_argument("--picture", default="quickdraw.png")
    given = parser.parse_args(arguments)
    rows: dict[str, list[list[Tensor]]] = {}
    scores = []
    for file in given.files:
        try:
            contents = files.read(file)
        except (OSError, ValueError) as error:
            sys.exit(f"error: {error}")
        if contents.strokes is None or len(contents.series) < 2:
            sys.exit(f"error: {file} must hold at least two Quick, Draw! drawings")
        drawings = [torch.from_numpy(each).float() for each in contents.series[:MOST_DRAWINGS]]
        rows[file.stem] = []
        for shown in drawings, rotated(drawings, 0):
            *usual, gromov = (method(shown) for method in METHODS.values())
            rows[file.stem].append([shown[0], *usual, upright(gromov, drawings)])
        members, held_out = drawings[::2], drawings[1::2]
        sets = [members, *(rotated(members, seed) for seed in range(given.seeds))]
        scores.append([[unlikeness(f(each), held_out) for f in METHODS.values()] for each in sets])
    picture(rows).savefig(given.picture)
    print_header("Drawings", *METHODS)
    for name, table in zip(rows, 100 * torch.tensor(scores), strict=True):
        print_row(f"{name}, as drawn", *(f"{each:.1f}" for each in table[0]))
        cells = (f"{each.mean():.1f} ± {each.std(correction=0):.1f}" for each in table[1:].T)
        print_row(f"{name}, rotated", *cells)


if __name__ == "__main__":
    main()
