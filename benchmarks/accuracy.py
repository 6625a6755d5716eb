"""The float32 gradient's relative error against a float64 recursion, at its worst over seeds.

python -m benchmarks.accuracy
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import softdtw
from benchmarks import textbook
from benchmarks.cpu import loss_peers
from benchmarks.timing import print_table, with_gradient

SEEDS, PEER_SEEDS = 10, 2
INPUTS: dict[str, tuple[Callable[[], Tensor], float]] = {
    "noise, 2,000 × 2": (lambda: torch.randn(2, 1, 2000, 2), 1.0),
    "noise, 2,000 × 1": (lambda: torch.randn(2, 1, 2000, 1), 0.001),
    "random walks, 1,000 × 2": (lambda: torch.randn(2, 1, 1000, 2).cumsum(2), 0.01),
    "random walks, 2,000 × 3": (lambda: torch.randn(2, 1, 2000, 3).cumsum(2), 0.001),
    "noise, 400 × 80": (lambda: torch.randn(2, 1, 400, 80), 0.05),
    "noise plus 10,000, 200 × 2": (lambda: torch.randn(2, 1, 200, 2) + 1e4, 0.1),
}


def rows() -> Iterator[list[object]]:
    for name, (make, gamma) in INPUTS.items():
        ours: Callable[..., Tensor] = partial(softdtw.soft_dtw, gamma=gamma)
        losses = {"softdtw": ours, **loss_peers(gamma)}
        errors: dict[str, list[float]] = {library: [] for library in ["value", *losses]}
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            x, y = make()
            value, expected, _ = textbook.value_and_gradients(x[0], y[0], gamma=gamma)
            errors["value"].append(textbook.relative_error(ours(x, y), value))
            for library in losses if seed < PEER_SEEDS else ["softdtw"]:
                (found,) = with_gradient(losses[library], x, y)()
                errors[library].append(textbook.relative_error(found[0], expected))
        yield [name, gamma, *(f"{torch.tensor(each).max():.0e}" for each in errors.values())]


if __name__ == "__main__":
    print_table(["steps × features", "γ", "value", "gradient", "tslearn", "pysdtw"], rows())
