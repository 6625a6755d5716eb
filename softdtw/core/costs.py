"""The cost of matching two time steps: fused into a sweep, or as a dense table."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from softdtw.core.checks import broadcast_batches, require_memory
from softdtw.core.distances import distance_table
from softdtw.core.inputs import Batch, as_floats
from softdtw.kernels import Metric

Cost = str | Callable[[Tensor, Tensor], Tensor]

METRICS = {
    "sqeuclidean": Metric.SQEUCLIDEAN,
    "euclidean": Metric.EUCLIDEAN,
    "l1": Metric.L1,
    "cosine": Metric.SQEUCLIDEAN,
}


def as_metric(x: Batch, y: Batch, cost: str, name: str = "cost") -> tuple[Tensor, Tensor, int]:
    """Two series and a `Metric` between their steps that equals the named cost."""
    if not isinstance(cost, str) or cost not in METRICS:
        raise ValueError(f"{name} must be one of {', '.join(METRICS)} or a callable, got {cost!r}")
    if x.values.shape[-1] != y.values.shape[-1]:
        raise ValueError(
            f"x has {x.values.shape[-1]} features but y has {y.values.shape[-1]}: shapes "
            f"{tuple(x.values.shape)} and {tuple(y.values.shape)} are read as [..., time, features]"
        )
    if cost != "cosine":
        return x.values, y.values, int(METRICS[cost])
    # Nearly parallel directions keep their difference if they are centred before being rounded.
    dtype = x.values.dtype
    first, second = _directions(x.filled().double()), _directions(y.filled().double())
    centre = first[..., :1, :].detach()
    return (first - centre).to(dtype), (second - centre).to(dtype), int(METRICS[cost])


def _directions(series: Tensor) -> Tensor:
    """Points whose squared distance is 1 - cos. A zero vector points along an axis of its own."""
    squares = series.square().sum(-1, keepdim=True)
    zero = squares == 0
    units = series * squares.masked_fill(zero, 1).rsqrt().masked_fill(zero, 0)
    return torch.cat([units, zero.to(units.dtype)], -1) * math.sqrt(0.5)


def cost_table(x: Batch, y: Batch, cost: Cost, name: str = "cost") -> Tensor:
    """`[..., n, m]`, differentiable, and as finite in the padding as elsewhere."""
    device, n, m = x.values.device, x.values.shape[-2], y.values.shape[-2]
    batch = broadcast_batches(x=x.values.shape[:-2], y=y.values.shape[:-2])
    require_memory(
        3 * math.prod(batch) * n * m * x.values.element_size(),
        device,
        "a dense table of every pair's n × m cells",
        "use shorter series or fewer at a time, or soft_dtw, dtw or warping_path with a named "
        "cost, which need no table",
    )
    if callable(cost):
        with torch.autocast(device.type, enabled=False):
            table = as_floats(cost(x.filled(), y.filled()), f"the result of {name}")
        if table.shape != (*batch, n, m):
            raise ValueError(f"{name} must return shape {(*batch, n, m)}, got {tuple(table.shape)}")
        return table
    first, second, metric = as_metric(Batch(x.filled(), None), Batch(y.filled(), None), cost, name)
    return distance_table(first, second, metric)
