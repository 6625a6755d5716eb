"""The cosine cost, as the squared distance between directions."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from softdtw.core.chunks import in_cache
from softdtw.core.custom_functions import compilable, forward_rule, save

_LENGTH = math.sqrt(0.5)


def directions(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Two series, with a feature more, whose squared distances are the `1 - cos` of these.

    Nearly parallel directions keep their difference, since they are centred before being rounded.
    A zero vector points along the new axis.
    """
    rank = max(x.ndim, y.ndim)
    x_batch, y_batch = ((1,) * (rank - each.ndim) + each.shape[:-2] for each in (x, y))
    # Pairs that share a series share a centre, or the series would be copied for each of them.
    shared = [slice(None) if a == b else slice(1) for a, b in zip(x_batch, y_batch, strict=True)]
    x, y = x[(None,) * (rank - x.ndim)], y[(None,) * (rank - y.ndim)]
    first = x.detach()[(*shared, slice(1))].double()
    if not first.numel():
        first = x.new_zeros((1,) * rank, dtype=torch.float64)
    centre = (first * (-_LENGTH * _inverse_norms(first))).nan_to_num(0, 0, 0)
    return _directions(x, centre), _directions(y, centre)


def _inverse_norms(series: Tensor) -> Tensor:
    """In float64, and 0 for a zero vector."""
    norms = torch.linalg.vector_norm(series.double(), dim=-1, keepdim=True)
    zero = norms == 0
    return norms.masked_fill(zero, 1).reciprocal().masked_fill(zero, 0)


def _centred(series: Tensor, centre: Tensor) -> Tensor:
    precise = series.double()
    scale = _LENGTH * _inverse_norms(precise)
    units = torch.addcmul(centre, precise, scale).to(series.dtype)
    return torch.cat([units, (scale == 0).to(series.dtype) * _LENGTH], -1)


def _across(series: Tensor, change: Tensor) -> Tensor:
    """The Jacobian, which is symmetric, times a change: the part of it that turns each vector."""
    inverse = _inverse_norms(series).to(series.dtype)
    units = series * inverse
    along = (units * change).sum(-1, keepdim=True)
    return torch.addcmul(change, units, along, value=-1) * (_LENGTH * inverse)


class _Directions(torch.autograd.Function):
    """Autograd itself would keep several float64 copies of the series."""

    generate_vmap_rule = True

    @staticmethod
    def forward(series: Tensor, centre: Tensor) -> Tensor:
        return in_cache(_centred, series, centre)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        save(ctx, inputs[0])

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Any:  # type: ignore[override]
        return in_cache(_across, ctx.saved_tensors[0], weights[..., :-1]), None

    @staticmethod
    @forward_rule
    def jvp(ctx: Any, saved: list[Tensor], tangent: Tensor, _: None) -> Tensor:
        return pad(_across(saved[0], tangent), (0, 1))


_directions = compilable(_Directions)
