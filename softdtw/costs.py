"""The cost of matching two time steps: fused into a sweep, or as a dense table."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from softdtw.autograd import forward_rule
from softdtw.checks import broadcast_batches, require_memory
from softdtw.inputs import Batch, as_floats
from softdtw.kernels import Metric

Cost = str | Callable[[Tensor, Tensor], Tensor]

METRICS = {
    "sqeuclidean": Metric.SQEUCLIDEAN,
    "euclidean": Metric.EUCLIDEAN,
    "l1": Metric.L1,
    "cosine": Metric.SQEUCLIDEAN,
}
_FEW_FEATURES = 3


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
    if metric == Metric.L1:
        return (_L1Table if torch.compiler.is_compiling() else _L1TableWithJvp).apply(first, second)
    squares, rounding = _squared_distances(first, second)
    if metric == Metric.SQEUCLIDEAN:
        return squares
    coincide = squares <= rounding
    return squares.masked_fill(coincide, 1).sqrt().masked_fill(coincide, 0)


def _differences(x: Tensor, y: Tensor, feature: int) -> Tensor:
    return x[..., :, None, feature] - y[..., None, :, feature]


def _squared_distances(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor | float]:
    """The table, and the level below which an entry cannot be told from 0."""
    if x.shape[-1] <= _FEW_FEATURES:
        squares = _differences(x, y, 0).square()
        for feature in range(1, x.shape[-1]):
            difference = _differences(x, y, feature)
            squares = squares.addcmul(difference, difference)
        return squares, 0.0
    # Centred and in float64, the product is safe from offsets, TF32 and autocast alike.
    centre = x[..., :1, :].detach().double()
    first, second = x.double() - centre, y.double() - centre
    own, other = first.square().sum(-1, keepdim=True), second.square().sum(-1, keepdim=True)
    left = torch.cat([-2 * first, own, torch.ones_like(own)], -1)
    right = torch.cat([second, torch.ones_like(other), other], -1)
    return (left @ right.mT).to(x.dtype), 1e-14 * own.detach().to(x.dtype)


class _L1Table(torch.autograd.Function):
    """Works a feature at a time, where autograd would keep a table for each of them."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, y: Tensor) -> Tensor:
        table = _differences(x, y, 0).abs()
        for feature in range(1, x.shape[-1]):
            table += _differences(x, y, feature).abs_()
        return table

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        x, y = ctx.saved_tensors
        for feature in range(x.shape[-1]):
            pull = weights * _differences(x, y, feature).detach().sign()
            if feature == 0:  # one allocation: small results between the tables fragment the heap
                grad_x = pull.new_empty(*pull.shape[:-2], *x.shape[-2:])
                grad_y = pull.new_empty(*pull.shape[:-2], *y.shape[-2:])
            grad_x[..., feature], grad_y[..., feature] = pull.sum(-1), -pull.sum(-2)
        return grad_x.sum_to_size(x.shape), grad_y.sum_to_size(y.shape)


class _L1TableWithJvp(_L1Table):
    """Apart, because `torch.compile` refuses a function that has a forward-mode rule."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    @forward_rule
    def jvp(ctx: Any, saved: list[Tensor], *tangents: Tensor) -> Any:
        x, y = saved
        return sum(
            _differences(x, y, feature).sign() * _differences(*tangents, feature)
            for feature in range(x.shape[-1])
        )
