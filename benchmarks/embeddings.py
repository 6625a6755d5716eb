"""Series of many features, beside a table of costs made by hand with `einsum`.

    python -m benchmarks.embeddings

Both give the value and its gradient in both sides. Memory is the peak, on Linux, in a new process.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

import softdtw
from benchmarks.memory import peak_megabytes
from benchmarks.timing import duration, print_table, seconds

# Whether all pairs are taken, then series × steps × features.
JOBS = [
    (True, 64, 32, 128),
    (True, 64, 32, 768),
    (True, 24, 32, 4096),
    (True, 12, 200, 512),
    (False, 256, 32, 128),
    (False, 64, 32, 768),
    (False, 32, 50, 4096),
    (False, 16, 300, 128),
    (False, 16, 300, 1024),
    (False, 2, 2000, 128),
]


def by_hand(x: Tensor, y: Tensor, cost: str, all_pairs: bool) -> Tensor:
    equation = "pnd,qmd->pqnm" if all_pairs else "bnd,bmd->bnm"
    if cost == "cosine":
        table = 1 - torch.einsum(equation, normalize(x, dim=-1), normalize(y, dim=-1))
    else:
        own, other = x.square().sum(-1)[..., None], y.square().sum(-1)[:, None]
        table = (own[:, None] if all_pairs else own) + other - 2 * torch.einsum(equation, x, y)
    return softdtw.soft_dtw_from_cost(table)


def ours(x: Tensor, y: Tensor, cost: str, all_pairs: bool) -> Tensor:
    if all_pairs:
        return softdtw.pairwise(x, y, softdtw.soft_dtw, cost=cost)
    return softdtw.soft_dtw(x, y, cost=cost)


def job(loss: Callable[..., Tensor], cost: str, all_pairs: bool, *shape: int) -> Callable[[], Any]:
    x, y = (torch.randn(shape, requires_grad=True) for _ in "xy")
    return lambda: torch.autograd.grad(loss(x, y, cost, all_pairs).sum(), (x, y))


def megabytes(loss: Callable[..., Tensor], cost: str, all_pairs: bool, *shape: int) -> float:
    for features in 2, shape[2]:  # load the kernels first
        job(loss, cost, all_pairs, 2, 8, features)()
    return peak_megabytes(job(loss, cost, all_pairs, *shape))


def rows() -> Iterator[list[str]]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["softdtw.kernels.cpu", "softdtw.sets.pairwise"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        for all_pairs, *shape in JOBS:
            row = [f"{'all pairs' if all_pairs else 'paired'}, {' × '.join(map(str, shape))}"]
            for cost in "cosine", "sqeuclidean":
                arguments: list[Any] = [(loss, cost, all_pairs, *shape) for loss in (ours, by_hand)]
                row.append(" / ".join(duration(seconds(job(*each))) for each in arguments))
                sizes = map(partial(pool.apply, megabytes), arguments)
                row.append(" / ".join(f"{size:.0f}" for size in sizes))
            yield row


if __name__ == "__main__":
    print("Each cell is softdtw / by hand.\n")
    print_table(["job", "cosine", "MB", "squared", "MB"], rows())
