"""The cost of matching two time steps: fused into a sweep, or as a dense table."""

from collections.abc import Callable

import torch
from torch import Tensor

from softdtw.core.arrays import as_floats
from softdtw.core.checks import broadcast_batches, require_table
from softdtw.core.cosine import directions
from softdtw.core.distances import distance_table
from softdtw.core.inputs import Batch
from softdtw.kernels import CostKind

Cost = str | Callable[[Tensor, Tensor], Tensor]

KINDS = {
    "sqeuclidean": CostKind.SQEUCLIDEAN.value,
    "euclidean": CostKind.EUCLIDEAN.value,
    "l1": CostKind.L1.value,
    "cosine": CostKind.SQEUCLIDEAN.value,
}


def check_cost(cost: Cost, name: str = "cost") -> None:
    if not (isinstance(cost, str) and cost in KINDS) and not callable(cost):
        raise ValueError(f"{name} must be one of {', '.join(KINDS)} or a callable, got {cost!r}")


def as_kind(x: Batch, y: Batch, cost: str, name: str = "cost") -> tuple[Tensor, Tensor, int]:
    """Two series and a `CostKind` between their steps that equals the named cost."""
    check_cost(cost, name)
    if x.values.shape[-1] != y.values.shape[-1]:
        raise ValueError(
            f"x has {x.values.shape[-1]} features but y has {y.values.shape[-1]}: shapes "
            f"{tuple(x.values.shape)} and {tuple(y.values.shape)} are read as [..., time, features]"
        )
    if cost != "cosine":
        return x.values, y.values, KINDS[cost]
    broadcast_batches(x=x.values.shape[:-2], y=y.values.shape[:-2])
    return *directions(x.filled(), y.filled()), KINDS[cost]


def cost_table(x: Batch, y: Batch, cost: Cost, name: str = "cost") -> Tensor:
    """`[..., n, m]`, differentiable, and as finite in the padding as elsewhere."""
    device, n, m = x.values.device, x.values.shape[-2], y.values.shape[-2]
    batch = broadcast_batches(x=x.values.shape[:-2], y=y.values.shape[:-2])
    require_table(batch, n, m, x.values)
    if callable(cost):
        with torch.autocast(device.type, enabled=False):
            table = as_floats(cost(x.filled(), y.filled()), f"the result of {name}")
        if table.shape != (*batch, n, m):
            raise ValueError(f"{name} must return shape {(*batch, n, m)}, got {tuple(table.shape)}")
        return table
    first, second, kind = as_kind(Batch(x.filled(), None), Batch(y.filled(), None), cost, name)
    return distance_table(first, second, kind)
