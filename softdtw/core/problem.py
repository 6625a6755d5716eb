"""A batch of alignment problems: the options are checked and normalised here, once."""

import math
from numbers import Real
from typing import Any, NamedTuple, TypedDict, Unpack

import torch
from torch import Tensor

from softdtw.bands import Band, as_band, column_ranges, widest_row
from softdtw.core import operators
from softdtw.core.autograd import sweep
from softdtw.core.checks import broadcast_batches, require_memory, within
from softdtw.core.costs import Cost, as_metric, cost_table
from softdtw.core.distances import centred
from softdtw.core.inputs import Batch, Lengths, as_floats, as_lengths, moved
from softdtw.kernels import Grid, Metric

# Below this a temperature changes no value, and dividing a cost by it could overflow.
_COLDEST = 1e-100


class PathOptions(TypedDict, total=False):
    """The options that say which paths count and how they are weighed."""

    gamma: float | Tensor
    band: Band
    warp_penalty: float | Tensor
    subsequence: bool


class Problem(NamedTuple):
    """Two batches of series and a metric, or a batch of cost tables, on a grid."""

    x: Tensor
    y: Tensor | None
    """None when `x` is a table."""
    metric: int
    grid: Grid
    gamma: Tensor | None
    """A temperature given as a tensor. The grid's own is then 1."""
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of_series(
        x: Batch, y: Batch, cost: Cost = "sqeuclidean", **options: Unpack[PathOptions]
    ) -> "Problem":
        """A problem that needs no table unless the cost is a callable."""
        if callable(cost):
            return Problem.with_table(x, y, cost, **options)
        first, second, metric = as_metric(near_kernels(x), near_kernels(y), cost)
        return _pose(first, second, metric, x.lengths, y.lengths, x.values, **options)

    @staticmethod
    def with_table(
        x: Batch, y: Batch, cost: Cost = "sqeuclidean", **options: Unpack[PathOptions]
    ) -> "Problem":
        """A problem on the two series' table of costs, which has an alignment."""
        sides = (x, y) if callable(cost) else (near_kernels(x), near_kernels(y))
        table = cost_table(*sides, cost)
        return _pose(table, None, 0, x.lengths, y.lengths, x.values, **options)

    @staticmethod
    def of_cost(
        cost: Any,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
        **options: Unpack[PathOptions],
    ) -> "Problem":
        """A problem on a given `[..., n, m]` table."""
        table = as_floats(cost, "cost")
        if table.ndim < 2 or 0 in table.shape[-2:]:
            raise ValueError(
                f"cost must be [..., n, m] with n and m at least 1, got shape {tuple(table.shape)}"
            )
        rows = as_lengths(x_lengths, table, -2, "x_lengths")
        columns = as_lengths(y_lengths, table, -1, "y_lengths")
        return _pose(table, None, 0, rows, columns, table, **options)

    def value(self, dtype: torch.dtype = torch.float64) -> Tensor:
        """`[...]` in `dtype` or float64."""
        if self.gamma is not None:
            return _times(self._at_gamma_one(self.gamma).value(), self.gamma)
        return sweep(self.x, self.y, self.metric, self.grid, False, dtype)[0]

    def rounded_value(self) -> Tensor:
        """`result(value())`, with one step less for autograd."""
        return self.result(self.value(self.dtype))

    def value_and_alignment(self) -> tuple[Tensor, Tensor]:
        """`[...]` in float64 and `[..., n, m]`, for a problem on a table."""
        if self.gamma is not None:
            value, alignment = self._at_gamma_one(self.gamma).value_and_alignment()
            return _times(value, self.gamma), alignment
        value, alignment, *_ = sweep(self.x, None, self.metric, self.grid, True, torch.float64)
        return value, alignment

    def aligned_cost(self) -> Tensor:
        """`[...]` in float64: the costs summed over the alignment.

        Costs are homogeneous in their inputs, so by Euler's theorem the slopes give it.
        """
        if self.gamma is not None:
            return _times(self._at_gamma_one(self.gamma).aligned_cost(), self.gamma)
        value, *slopes = sweep(self.x, self.y, self.metric, self.grid, True, torch.float64)
        inputs = (self.x,) if self.y is None else centred(self.x, self.y)
        terms = (
            (slope * each.nan_to_num(0, 0, 0)).sum(-1).double().sum(-1)
            for slope, each in zip(slopes, inputs, strict=False)
        )
        return (sum(terms, torch.zeros_like(value)) / self._degree()).where(value.isfinite(), value)

    def spans(self) -> Tensor:
        """`[..., n, 2]`: the columns `start:stop` of the hard path in each row, or 0:0."""
        if self.y is not None:
            return operators.series_path(self.x, self.y, self.metric, *self.grid)
        path = self.value_and_alignment()[1]
        found, start = path.max(-1)
        return torch.stack([start, start + path.sum(-1).long()], -1).where(found[..., None] > 0, 0)

    def result(self, found: Tensor) -> Tensor:
        """`found` in the caller's dtype and on the caller's device."""
        found = found if found.dtype == self.dtype else found.to(dtype=self.dtype)
        return found if found.device == self.device else found.to(self.device)

    def _degree(self) -> int:
        """Costs grow as this power of the inputs."""
        return 2 if self.y is not None and self.metric == Metric.SQEUCLIDEAN else 1

    def _at_gamma_one(self, gamma: Tensor) -> "Problem":
        """The problem in units of γ, which moves γ into the inputs, where autograd sees it.

        Its gradient is then a difference of large numbers, hence float64.
        """
        factor, penalty = (gamma ** (-1 / self._degree()))[..., None, None], self.grid.penalty
        return self._replace(
            x=_times(self.x, factor),
            y=None if self.y is None else _times(self.y, factor),
            grid=self.grid._replace(penalty=None if penalty is None else penalty / gamma),
            gamma=None,
        )


def _times(values: Tensor, factor: Tensor) -> Tensor:
    """The product in float64. Padding and forbidden cells stay out of the factor's gradient."""
    values = values.double()
    finite = values.isfinite()
    return (values.where(finite, 0) * factor).where(finite, values.detach())


def _has_kernels(tensor: Tensor) -> bool:
    return tensor.is_cpu or tensor.is_cuda or tensor.is_meta


def near_kernels(series: Batch) -> Batch:
    """The series, moved to the CPU if their device has no kernels."""
    if _has_kernels(series.values):
        return series
    return Batch(series.values.cpu(), None if series.lengths is None else series.lengths.cpu())


def non_negative(given: Any, name: str, device: torch.device) -> float | Tensor:
    """A checked number, or a checked float64 tensor on `device` that keeps its gradient."""
    if isinstance(given, (float, int, Real)):
        if not 0 <= float(given) < math.inf:
            raise ValueError(f"{name} must be finite and at least 0, got {given}")
        return float(given)
    tensor = as_floats(given, name)
    checked = within(tensor.detach(), 0, None, name) + (tensor - tensor.detach())
    return moved(checked, device).double()


def _pose(
    x: Tensor,
    y: Tensor | None,
    metric: int,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    like: Tensor,
    *,
    gamma: float | Tensor = 1.0,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    subsequence: bool = False,
    **unknown: Any,
) -> Problem:
    if unknown:
        raise TypeError(f"there is no option {', '.join(unknown)}; see help(softdtw.soft_dtw)")
    device = x.device if _has_kernels(x) else torch.device("cpu")
    gamma = non_negative(gamma, "gamma", device)
    warp_penalty = non_negative(warp_penalty, "warp_penalty", device)
    band = as_band(band, device)
    shapes = {"cost": x.shape[:-2]} if y is None else {"x": x.shape[:-2], "y": y.shape[:-2]}
    for name, option in (("gamma", gamma), ("band", band), ("warp_penalty", warp_penalty)):
        if isinstance(option, Tensor):
            shapes[name] = option.shape
    rank = len(broadcast_batches(**shapes))

    def placed(tensor: Any, own_dimensions: int = 0) -> Any:
        if tensor is None:
            return None
        missing = rank + own_dimensions - tensor.ndim
        tensor = tensor[(None,) * missing] if missing else tensor
        return tensor if tensor.device == device else tensor.to(device)

    n, m = x.shape[-2], x.shape[-1] if y is None else y.shape[-2]
    x_lengths, y_lengths = placed(x_lengths), placed(y_lengths)
    heights, widths = n if x_lengths is None else x_lengths, m if y_lengths is None else y_lengths
    if band is None and x.requires_grad and torch.is_grad_enabled():
        # Boundary rows, and the cells between two of them, each take about half of this.
        size = 6 * m * math.sqrt(n) * x.element_size()
        require_memory(size, device, "the gradient of so long a pair", "use a band")
    penalty = None
    if isinstance(warp_penalty, Tensor):
        penalty = warp_penalty
    elif warp_penalty:
        penalty = torch.full((), warp_penalty, dtype=torch.float64, device=device)
    gammas = placed(gamma.clamp_min(_COLDEST)) if isinstance(gamma, Tensor) else None
    grid = Grid(
        1.0 if isinstance(gamma, Tensor) else gamma if gamma > _COLDEST else 0.0,
        bool(subsequence),
        placed(penalty if penalty is None or gammas is not None else penalty.to(x.dtype)),
        x_lengths,
        y_lengths,
        None if band is None else placed(column_ranges(band, heights, widths, n, device), 2),
        widest_row(band, heights, m),
    )
    return Problem(placed(x, 2), placed(y, 2), metric, grid, gammas, like.dtype, like.device)
