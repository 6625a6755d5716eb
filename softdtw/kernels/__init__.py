"""The sweeps that exist once per device, and the contract that both packages keep.

`softdtw.kernels.cpu` and `softdtw.kernels.cuda` are modules that satisfy `Sweeps`. They know
nothing of autograd, check nothing, and keep nothing between calls.

Every tensor is contiguous and has two leading batch dimensions. Inputs broadcast over them: each
is either the batch's size (p or q) or 1. Results have the full `[p, q]`. No dimension is empty.
Floating-point inputs share one dtype, float32 or float64, which results have too unless noted.

All sweeps follow the same rules:

- Padding, and cells outside the band, may hold anything. Their derivatives are exactly 0.
- A cost of `+inf` forbids its cell. With no path left the value is `+inf` and derivatives are 0.
- A cost of NaN or `-inf` in a kept cell makes that pair's value NaN, and its derivatives too
  (in every kept cell, and at every time step short of the padding).
- With `gamma == 0` a cell is `cost + min(diagonal, up + penalty, left + penalty)`. Ties go to the
  diagonal, then up, then left. A subsequence starts in a cell as if by a diagonal step from a
  total of 0, and ends in the first of the best columns.
"""

from enum import IntEnum
from typing import NamedTuple, Protocol

from torch import Tensor


class Metric(IntEnum):
    """The costs that a sweep computes from the two series. At a kink their slope is 0."""

    SQEUCLIDEAN = 0
    EUCLIDEAN = 1
    L1 = 2


class Grid(NamedTuple):
    """Which paths through each pair's n × m cells count, and how they are weighed."""

    gamma: float
    """The temperature; 0 is hard DTW."""
    subsequence: bool
    """Whether paths start anywhere in the first row and end anywhere in the last."""
    penalty: Tensor | None
    """`[p, q]`, finite and at least 0: the price of each step that is not diagonal."""
    x_lengths: Tensor | None
    """`[p, q]` int64, from 1 to n."""
    y_lengths: Tensor | None
    """`[p, q]` int64, from 1 to m."""
    band: Tensor | None
    """`[p, q, n, 2]` int32: each row keeps the columns from `start` up to, not including, `stop`.

    Within a pair's length neither bound decreases and `0 <= start < stop <= y_length`.
    """
    band_width: int
    """No row keeps more columns than this. It sizes work space without a look at `band`."""


class Sweeps(Protocol):
    """`value` is `[p, q]` and always float64, since a divergence subtracts near-equal values.

    `warps`, `[p, q]`, is the value's derivative in the penalty: the expected number of steps that
    are not diagonal.
    """

    def series_value(self, x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> Tensor:
        """The value for `x` `[p, q, n, d]` and `y` `[p, q, m, d]`, in linear memory."""

    def series_gradient(
        self, x: Tensor, y: Tensor, metric: Metric, grid: Grid
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`(value, grad_x, grad_y, warps)` of each pair, without an n × m table when large."""

    def series_hessian_product(
        self,
        x: Tensor,
        y: Tensor,
        x_tangent: Tensor,
        y_tangent: Tensor,
        penalty_tangent: Tensor,
        metric: Metric,
        grid: Grid,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """How `(grad_x, grad_y, warps)` move along the tangents.

        With `gamma == 0` the path stands still, and only the cost's own curvature is left.
        """

    def series_path(self, x: Tensor, y: Tensor, metric: Metric, grid: Grid) -> Tensor:
        """`[p, q, n, 2]` int32: the columns `start:stop` that the hard path covers in each row.

        Both are 0 in the padding, and in every row of a pair whose value is not finite.
        """

    def cost_value(self, cost: Tensor, grid: Grid) -> Tensor:
        """The value for `cost` `[p, q, n, m]`."""

    def cost_gradient(self, cost: Tensor, grid: Grid) -> tuple[Tensor, Tensor, Tensor]:
        """`(value, alignment, warps)`; the alignment is `[p, q, n, m]`."""

    def cost_hessian_product(
        self, cost: Tensor, cost_tangent: Tensor, penalty_tangent: Tensor, grid: Grid
    ) -> tuple[Tensor, Tensor]:
        """How `(alignment, warps)` move along the tangents: not at all if `gamma == 0`."""
