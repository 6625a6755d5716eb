"""A set of series that is to be averaged: its checks, its weights and its chunks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.averaging.resampling import by_time
from softdtw.averaging.small import Either, on_host
from softdtw.core.arrays import as_floats
from softdtw.core.chunks import chunks_of_pairs
from softdtw.core.inputs import Batch, rank_of, refuse_channels_first, refuse_nan
from softdtw.sets.metrics import Metric, MetricFunction, as_metric, unwrapped_partial

_STEPS_WORTH_TRIMMING = {"cpu": 2**15, "cuda": 2**20}


class Members(NamedTuple):
    """Series that each belong to one of k centres."""

    series: Batch
    weights: Tensor
    """`[count]` float64, which add up to 1 for each centre."""
    owners: Tensor
    """`[count]` int64, from 0 to k - 1."""

    def chunks(self, centers: Tensor, tables: int = 0) -> list["Members"]:
        """Groups of members that are small enough to compare with `centers` at once."""
        values, lengths = self.series
        (count, time, features), length = values.shape, centers.shape[1]
        sizes = None
        if lengths is not None and count * time > _STEPS_WORTH_TRIMMING[values.device.type]:
            sizes = torch.stack([torch.ones_like(lengths), lengths])  # all centres are alike

        def bytes_of(_: int, steps: int) -> int:
            return 16 * (tables * steps * length + 2 * (steps + length) * (features + 2))

        found = chunks_of_pairs(count, length, time, sizes, values.device, bytes_of)
        if len(found) == 1:
            return [self]
        return [
            Members(Batch(values[:, :steps], lengths).select(k), self.weights[k], self.owners[k])
            for k, _, steps in found
        ]

    def own(self, centers: Tensor) -> Tensor:
        """Each member's centre; a single one is left to broadcast."""
        return centers if centers.shape[0] == 1 else centers.index_select(0, self.owners)

    def adder(self, k: int, small: bool = False) -> Callable[[Either], np.ndarray]:
        """From `[count, ...]` to `[k, size]` float64: each centre's weighted sum of its members."""
        # A product, since index_add on a GPU would give another rounding in every run.
        matrix = self.weights[None]
        if k > 1:
            matrix = matrix * (self.owners == torch.arange(k, device=matrix.device)[:, None])
        if small:
            array = matrix.numpy()
            return lambda values: array @ values.reshape(len(values), -1)
        return lambda values: on_host(matrix @ values.reshape(len(values), -1).double())


def checked_members(series: Batch, name: str = "series") -> Batch:
    """A set that is not empty and is finite, on a device that has kernels and float64."""
    if not len(series.values):
        raise ValueError(f"{name} must hold at least one series")
    checked = Batch(series.filled().detach().contiguous(), series.lengths).near_kernels()
    refuse_channels_first(checked)
    refuse_nan(Batch(checked.values, None), name, infinity_too=True)
    return checked


def checked_start(init: Batch, members: Batch, length: int) -> Tensor:
    """The user's starting centres as `[k, length, features]`, like `members` in all else."""
    own, wanted = init.values.shape[-1], members.values.shape[-1]
    if own != wanted:
        raise ValueError(f"init has {own} features but the series have {wanted}")
    return by_time(checked_members(init, "init"), length).to(members.values)


def normalised_weights(weights: Any, values: Tensor) -> Tensor:
    """`[count]` float64 that add up to 1."""
    count = len(values)
    if weights is None:
        return values.new_full((count,), 1 / count, dtype=torch.float64)
    checked = as_floats(weights, "weights").to(values.device).double()
    if checked.shape != (count,):
        raise ValueError(f"weights must have shape ({count},), got {tuple(checked.shape)}")
    if not ((checked >= 0).all() and 0 < checked.sum() < torch.inf):
        raise ValueError(f"weights must be finite, at least 0 and not all 0, got {weights!r:.60}")
    return checked / checked.sum()


def shared_metric(metric: MetricFunction, options: dict[str, Any]) -> Metric:
    """The resolved metric, with `shared_options`."""
    function, options = unwrapped_partial(metric, options)
    return as_metric(function, shared_options(options))


def shared_options(options: dict[str, Any]) -> dict[str, Any]:
    """A metric's options, once they are known to hold for every member and centre alike."""
    if options.get("subsequence"):
        raise ValueError("a subsequence has no average: a centre must cover its members")
    if "x_lengths" in options or "y_lengths" in options:
        raise TypeError("give the steps of padded series as `lengths`")
    for name in ("gamma", "band", "warp_penalty"):
        if rank_of(options.get(name)):
            raise ValueError(f"{name} must be one value for all the series, got {options[name]}")
    numbers = {name for name in ("gamma", "warp_penalty") if isinstance(options.get(name), Tensor)}
    return {name: each.item() if name in numbers else each for name, each in options.items()}
