"""The sweeps that exist once per device, and the contract that both packages keep.

With costs C, a weight w[s] and a penalty π[s] for each step s, a sweep computes

    R[i, j] = B[i, j] + softmin_γ over s of (R[the cell before s] + w[s] · C[i, j] + π[s])

The steps are, in this order: both advance (diagonal), x alone (up), y alone (left). A path's first
cell has `R = B + C`, whatever the weights and penalties. The value V is R in the last cell. The
*bias* B is always 0. It is there to be differentiated: `∂V/∂B` is the expected alignment E, the
probability that the path visits each cell, which equals `∂V/∂C` only if every weight is 1.

`softdtw.kernels.cpu` and `softdtw.kernels.cuda` are modules that satisfy `Sweeps`. They know
nothing of autograd, are called with it turned off, and keep no numbers between calls.

Every tensor is contiguous and starts with the same number of batch dimensions: 0, 1 or 2. Inputs
broadcast over them, and results have the whole batch's shape, written `...`. No dimension is empty.
Floating-point inputs share one dtype, float32 or float64, which results have too unless noted.
Results are new tensors, not views.

All sweeps follow the same rules:

- Padding, and cells outside the band, may hold anything. Their derivatives are exactly 0.
- A cost of `+inf` forbids its cell, even at a weight of 0, and a penalty of `+inf` forbids its
  step. With no path left the value is `+inf` and derivatives are 0.
- A cost of NaN or `-inf` in a kept cell makes that pair's value NaN, and its derivatives too
  (in every kept cell, and at every time step short of the padding).
- With `gamma == 0` the soft minimum is the minimum, and ties go to the earlier step in the order
  above. Starting a path counts as the diagonal step, and it ends in the first of the best columns.
- A length or radius out of range is never followed. It raises `ValueError` on the CPU, and trips a
  device-side assertion on a GPU.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

from torch import Tensor

Triple = tuple[float, float, float]


class CostKind(IntEnum):
    """The costs that a sweep computes from two series. At a kink their gradient is 0."""

    SQEUCLIDEAN = 0
    EUCLIDEAN = 1
    L1 = 2


class Rule(NamedTuple):
    """The part of a problem that all pairs share. It is hashable, so plans can be kept by it."""

    cost: int = CostKind.SQEUCLIDEAN.value
    """A `CostKind`. It is ignored for a table."""
    gamma: float = 1.0
    """The temperature; 0 is hard DTW."""
    penalties: Triple = (0.0, 0.0, 0.0)
    """π: at least 0, or `+inf`."""
    weights: Triple = (1.0, 1.0, 1.0)
    """w: finite and at least 0."""
    open_start: bool = False
    """Whether a path may start in any column of the first row."""
    open_end: bool = False
    """Whether it may end in any column of the last row. V is then the soft minimum of that row."""
    radius: int = -1
    """Of the band, as in `softdtw.kernels.band`, or -1 for no band. A band has no open ends."""
    slope: tuple[int, int] = (1, 1)
    """The steepest slope of an Itakura band, as a fraction. `(1, 1)` adds nothing to the radius."""


class Grid(NamedTuple):
    """Which paths through each pair's n × m cells count, and how they are weighed."""

    rule: Rule
    penalties: Tensor | None = None
    """`[..., 3]`, finite and at least 0: each pair's own, which are added to the rule's."""
    x_lengths: Tensor | None = None
    """`[...]` int64, from 1 to n."""
    y_lengths: Tensor | None = None
    """`[...]` int64, from 1 to m."""
    radii: Tensor | None = None
    """`[...]` int64, at least 0: each pair's own radius, in place of the rule's, which is 0."""
    reach: Tensor | None = None
    """`[..., n, 2]` int32: each row's columns `start:stop`, outside which the alignment is known to
    be 0. A sweep may skip the rest. They lie as a band's do, and go with closed ends only."""

    def is_shared(self) -> bool:
        """Whether the rule is all there is, and no pair has anything of its own."""
        return (
            self.penalties is self.x_lengths is self.y_lengths is self.radii is self.reach is None
        )


class Variables[Each](NamedTuple):
    """Something for each quantity in which the value can be differentiated."""

    x: Each
    """`[..., n, features]`, or the `[..., n, m]` table of costs."""
    y: Each
    """`[..., m, features]`; nothing for a table."""
    penalties: Each
    """`[..., 3]`. The gradient is the expected number of times that each step is taken."""
    bias: Each
    """`[..., n, m]`. The gradient is the expected alignment."""


Derivatives = Variables[Tensor | None]
"""Gradients or tangents. None stands for a gradient that is not wanted, or a tangent of 0."""


def mapped(function: Callable[[Tensor], Any], nested: Any) -> Any:
    """A sweep's arguments or results, with `function` applied to each tensor in their tuples."""
    if isinstance(nested, Tensor):
        return function(nested)
    if not isinstance(nested, tuple):
        return nested
    return getattr(nested, "_make", tuple)([mapped(function, each) for each in nested])


class Sweeps(Protocol):
    """`x` and `y` are two series, or a table of costs and None.

    Values are always float64, since a divergence subtracts values that are nearly equal.
    """

    def value(self, x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
        """`[...]`: V. For two series it takes memory linear in their lengths."""

    def end_values(self, x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
        """`[..., m]`: the last row of R, for a rule with an open end, in the memory of `value`.

        It is `+inf` in the padding, and NaN throughout for a pair whose value is NaN.
        """

    def gradient(
        self, x: Tensor, y: Tensor | None, grid: Grid, wanted: Variables[bool]
    ) -> tuple[Tensor, Derivatives]:
        """V and its `wanted` gradients. Long series take no n × m table but the alignment."""

    def hessian_product(
        self,
        x: Tensor,
        y: Tensor | None,
        grid: Grid,
        tangents: Derivatives,
        wanted: Variables[bool],
    ) -> Derivatives:
        """How the `wanted` gradients change along `tangents`.

        Either the bias has a tangent, or `x` and any `y` have one, never both. The penalties may
        have one in either case. With `gamma == 0` the path stands still, and only the curvature of
        the cost itself is left.
        """

    def path(self, x: Tensor, y: Tensor | None, grid: Grid) -> Tensor:
        """`[..., n, 2]` int32: the columns `start:stop` of the path in each row, at `gamma == 0`.

        Both are 0 in the padding, and in every row of a pair whose value is not finite.
        """
