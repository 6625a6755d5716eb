"""A set of series that is to be averaged: its checks, its weights and its pieces."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.core.inputs import Batch, as_floats, rank_of
from softdtw.core.problem import near_kernels

# The limits of one piece on a CPU. The cells keep it short enough for Ctrl-C.
_BYTES, _CELLS, _GPU_FACTOR = 2**25, 2**29, 32
_STEPS_WORTH_TRIMMING = 2**15


class Members(NamedTuple):
    """Series that each belong to one of k centres."""

    series: Batch
    weights: Tensor
    """`[count]` float64, which add up to 1 for each centre."""
    owners: Tensor
    """`[count]` int64, from 0 to k - 1."""

    def pieces(self, centers: Tensor, tables: int = 0) -> list["Members"]:
        """Runs of members that are small enough to compare with `centers` at once."""
        (count, time, features), length = self.series.values.shape, centers.shape[1]
        factor, lengths = _GPU_FACTOR if centers.is_cuda else 1, self.series.lengths
        if lengths is not None and count * time > factor * _STEPS_WORTH_TRIMMING:
            short = 2 * lengths <= time
            if 2 * short.sum() > count:  # most of the work on the whole would be on padding
                parts = (self._trimmed(each) for each in (short, ~short) if each.any())
                return [piece for part in parts for piece in part.pieces(centers, tables)]
        size = 8 * (tables * time * length + 2 * (time + length) * (features + 2))
        step = max(1, min(factor * _BYTES // size, max(factor * _CELLS // (time * length), 32)))
        if count <= step:
            return [self]
        runs = (slice(start, start + step) for start in range(0, count, step))
        return [Members(self.series.select(k), self.weights[k], self.owners[k]) for k in runs]

    def _trimmed(self, chosen: Tensor) -> "Members":
        lengths = self.series.counts()[chosen]
        series = Batch(self.series.values[chosen, : int(lengths.max())], lengths)
        return Members(series, self.weights[chosen], self.owners[chosen])

    def own(self, centers: Tensor) -> Tensor:
        """Each member's centre; a single one is left to broadcast."""
        return centers if len(centers) == 1 else centers[self.owners]

    def totals(self, values: Tensor, k: int) -> Tensor:
        """`[k, size]` float64: the weighted sums of `[count, ...]` over each centre's members."""
        if k == 1:
            return self.weights[None] @ values.reshape(len(values), -1).double()
        # A product, since index_add on a GPU would give another rounding in every run.
        owned = self.owners == torch.arange(k, device=values.device)[:, None]
        return (owned * self.weights) @ values.reshape(len(values), -1).double()


def checked_members(series: Batch, name: str = "series") -> Batch:
    """A set that is not empty and is finite, on a device that has kernels and float64."""
    if not len(series.values):
        raise ValueError(f"{name} must hold at least one series")
    values, lengths = near_kernels(Batch(series.filled().detach().contiguous(), series.lengths))
    if not torch.stack(values.aminmax()).isfinite().all():
        index, step, _ = (~values.isfinite()).nonzero()[0].tolist()
        raise ValueError(
            f"{name}[{index}] is not finite at step {step}; fill in gaps, and give series of "
            "different lengths as a list or with `lengths`"
        )
    return Batch(values, lengths)


def checked_start(init: Batch, members: Batch, length: int) -> Tensor:
    """The user's starting centres as `[k, length, features]`, like `members` in all else."""
    own, wanted = init.values.shape[-1], members.values.shape[-1]
    if own != wanted:
        raise ValueError(f"init has {own} features but the series have {wanted}")
    return stretched(checked_members(init, "init"), length).to(members.values)


def stretched(series: Batch, length: int) -> Tensor:
    """`[count, length, features]`: each series, interpolated linearly between its own ends."""
    values = series.values
    if series.lengths is None and values.shape[1] == length:
        return values
    last = (series.counts() - 1)[:, None, None]
    places = torch.linspace(0, 1, length, dtype=torch.float64, device=values.device)[:, None] * last
    below = places.long()
    lower, upper = (values.take_along_dim(k, 1) for k in (below, (below + 1).minimum(last)))
    return lower.lerp(upper, (places - below).to(values.dtype))


def as_shares(weights: Any, values: Tensor) -> Tensor:
    """`[count]` float64 that add up to 1."""
    count = len(values)
    if weights is None:
        return values.new_full((count,), 1 / count, dtype=torch.float64)
    shares = as_floats(weights, "weights").to(values.device).double()
    if shares.shape != (count,):
        raise ValueError(f"weights must have shape ({count},), got {tuple(shares.shape)}")
    if not ((shares >= 0).all() and 0 < shares.sum() < torch.inf):
        raise ValueError(f"weights must be finite, at least 0 and not all 0, got {weights!r:.60}")
    return shares / shares.sum()


def shared_options(options: dict[str, Any]) -> dict[str, Any]:
    """A metric's options, once they are known to hold for every member and centre alike."""
    if options.get("subsequence"):
        raise ValueError("subsequence=True has no average: a centre must cover its members")
    if "x_lengths" in options or "y_lengths" in options:
        raise TypeError("give the steps of padded series as `lengths`")
    for name in ("gamma", "band", "warp_penalty"):
        if rank_of(options.get(name)):
            raise ValueError(f"{name} must be one value for all the series, got {options[name]}")
    numbers = {name for name in ("gamma", "warp_penalty") if isinstance(options.get(name), Tensor)}
    return {name: each.item() if name in numbers else each for name, each in options.items()}
