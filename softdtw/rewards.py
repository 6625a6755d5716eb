"""A reward for each step of a rollout, from its alignment with one demonstration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from softdtw.core.costs import cost_table
from softdtw.core.inputs import Batch, Lengths, Series, as_batch, as_floats, as_set
from softdtw.divergences import soft_dtw_divergence
from softdtw.functional import alignment, dtw, soft_dtw
from softdtw.gromov import gromov_alignment, gromov_dtw, gromov_dtw_divergence

Metric = Callable[..., Tensor]

# Standardised steps are about 1 apart. A larger penalty pays a rhythmic gait to stand still
# rather than be out of phase, and a smaller one forgives a late start.
GAMMA, WARP_PENALTY = 0.05, 0.15
BAND_FRACTION = 0.05  # Gromov-DTW has no warp penalty, so a band does that job
_LEAST_VARIANCE = 1e-3  # whitening does not magnify directions weaker than this, such as noise
_CELLS_AT_A_TIME = {"cpu": 2**21, "cuda": 2**25}


@torch.no_grad()
def alignment_rewards(
    rollouts: Series,
    demonstration: Any,
    metric: Metric = soft_dtw,
    *,
    lengths: Lengths = None,
    standardize: bool | None = None,
    **options: Any,
) -> Tensor:
    """A reward for each step of each rollout, which is higher where it follows the demonstration.

    A step is charged for the cells of the alignment in its row. What is left of the metric, such
    as warp penalties, is spread evenly, so that a rollout's rewards sum to minus the metric
    (Gromov-DTW is first divided by the demonstration's length). A rollout shorter than the
    demonstration also pays for its last cell again for each missing step, as if it stayed where it
    ended. Otherwise an agent would gain by falling over at once.

    Args:
        rollouts: `[batch, time, features]` or a list of `[time, features]`.
        demonstration: `[steps, features]`. Under Gromov-DTW its features may be any others.
        metric: `soft_dtw`, `dtw`, `soft_dtw_divergence`, `gromov_dtw`, `gromov_dtw_divergence`, or
            a `functools.partial` of one.
        lengths: `[batch]`, the steps of each padded rollout.
        standardize: remove the units. Soft-DTW scales each feature by its spread in the
            demonstration, and Gromov-DTW whitens each series. By default this is done unless the
            cost or distance is a function or precomputed.
        **options: those of `metric`, with other defaults: `cost="euclidean"`, `gamma=0.05` and
            `warp_penalty=0.15` for soft-DTW; `gamma=0`, a `band` of 5% of the length and
            `rescale=not standardize` for Gromov-DTW.

    Returns:
        `[batch, time]` on the rollouts' device, with 0 in the padding and no gradient.

    >>> demonstration = torch.linspace(0, 6, 60).sin()[:, None]
    >>> rewards = softdtw.alignment_rewards([demonstration[::2], -demonstration], demonstration)
    >>> rewards.shape, int(rewards.sum(1).argmax())
    (torch.Size([2, 60]), 0)
    """
    if isinstance(metric, partial) and not metric.args:
        metric, options = metric.func, {**metric.keywords, **options}
    is_gromov = metric in (gromov_dtw, gromov_dtw_divergence)
    if not is_gromov and metric not in (soft_dtw, dtw, soft_dtw_divergence):
        raise TypeError(
            "metric must be soft_dtw, dtw, soft_dtw_divergence, gromov_dtw or "
            f"gromov_dtw_divergence, whose alignments are known; got {metric!r}"
        )
    if given := {"x_lengths", "y_lengths"} & options.keys():
        raise TypeError(f"{given.pop()} is no option here: pass the rollouts' as lengths")
    x, y = _read(rollouts, lengths, demonstration, same_space=not is_gromov)
    if standardize is None:
        costs = _per_side(options.get("distance" if is_gromov else "cost"))
        standardize = not any(callable(each) or each == "precomputed" for each in costs)
    rewards = x.values.new_zeros(x.values.shape[:2])
    if not len(rewards):
        return rewards
    if y.device.type not in _CELLS_AT_A_TIME:  # such as MPS, which has no float64
        x, y = Batch(x.values.cpu(), x.counts().cpu()), y.cpu()

    align = _gromov_terms if is_gromov else _dtw_terms
    size = max(1, _CELLS_AT_A_TIME[y.device.type] // max(x.values.shape[1], len(y)) ** 2)
    for start in range(0, len(rewards), size):
        rows = slice(start, start + size)
        own = {name: _rows_of(each, rows, len(rewards)) for name, each in options.items()}
        chunk = x.select(rows)
        with torch.autocast(y.device.type, enabled=False):
            terms = align(chunk, y, metric, standardize, own)
            rewards[rows] = -_step_costs(chunk, *terms, to_the_end=not own.get("subsequence"))
    return rewards


def _read(
    rollouts: Series, lengths: Lengths, demonstration: Any, same_space: bool
) -> tuple[Batch, Tensor]:
    """`[batch, time, features]` and `[steps, features]`, on the rollouts' device."""
    y = as_floats(demonstration, "demonstration")
    if y.ndim not in (1, 2):
        raise ValueError(
            f"demonstration must be one series, [steps, features], got shape {tuple(y.shape)}"
        )
    if getattr(rollouts, "ndim", None) == y.ndim == 2:
        raise ValueError(
            "rollouts must be [batch, time, features] or a list, but has two dimensions: pass "
            "rollouts[None] for a single one, or rollouts[..., None] for a single feature"
        )
    x, y = as_set(rollouts, lengths, "rollouts", "lengths"), as_batch(y, None, "demonstration")[0]
    if same_space and len(x.values) and x.values.shape[2] != y.shape[1]:
        raise ValueError(
            f"the rollouts have {x.values.shape[2]} features but the demonstration has "
            f"{y.shape[1]}; for different spaces, pass metric=softdtw.gromov_dtw"
        )
    if x.values.device.type != "mps":
        x = x._replace(values=x.values.to(torch.promote_types(x.values.dtype, y.dtype)))
    return x, y.to(x.values)


def _rows_of(option: Any, rows: slice, count: int) -> Any:
    """A chunk's part of an option that has a value for each rollout; any other option whole."""
    if isinstance(option, list) and all(isinstance(each, int | float) for each in option):
        option = torch.tensor(option)
    return option[rows] if getattr(option, "shape", None) == (count,) else option


def _per_side(cost: Any) -> tuple[Any, ...]:
    return tuple(cost) if isinstance(cost, list | tuple) else (cost, cost)


def _step_costs(x: Batch, total: Tensor, visits: Tensor, costs: Tensor, to_the_end: bool) -> Tensor:
    """`[batch, n]`: `total` divided among the steps, by `[batch, n, m]` alignments and costs."""
    counts, mask = x.counts()[:, None], x.mask()
    charged = (visits * costs).where(visits != 0, 0).sum(2).where(mask, 0)  # a cost can be inf
    charged += (total[:, None] - charged.sum(1, keepdim=True)) / counts
    if to_the_end:
        missing = costs.shape[2] - counts
        is_last = torch.arange(mask.shape[1], device=mask.device) == counts - 1
        charged += (missing * costs[..., -1]).where(is_last & (missing > 0), 0)
    return charged.where(mask, 0)


def _dtw_terms(
    x: Batch, y: Tensor, metric: Metric, standardize: bool, options: dict[str, Any]
) -> tuple[Tensor, Tensor, Tensor]:
    """The metric's values, the alignments and the costs."""
    if standardize:
        x, y = x._replace(values=standardized(x.values, y)), standardized(y, y)
    gamma = 0.0 if metric is dtw else GAMMA
    options = {"cost": "euclidean", "gamma": gamma, "warp_penalty": WARP_PENALTY, **options}
    total = metric(x, y, **options)
    options.pop("kind", None)  # a divergence's own
    return total, alignment(x, y, **options), cost_table(x, Batch(y, None), options["cost"])


def _gromov_terms(
    x: Batch, y: Tensor, metric: Metric, standardize: bool, options: dict[str, Any]
) -> tuple[Tensor, Tensor, Tensor]:
    """The same, where cell (i, j) costs `Σ (C[i, k] - D[j, l])² A[k, l]` over k and l, over m."""
    sides = x, Batch(y, None)
    if standardize:
        rank = min(x.values.shape[2], y.shape[1])
        sides = whitened(sides[0], rank), whitened(sides[1], rank)
    band = (BAND_FRACTION * x.counts().clamp_min(len(y))).ceil().long()
    defaults = {"gamma": 0.0, "distance": "sqeuclidean", "rescale": not standardize, "band": band}
    options = defaults | options
    total, visits, *_ = gromov_alignment(*sides, **options)
    if metric is gromov_dtw_divergence:
        total = metric(*sides, **options)
    within_x, within_y = (
        _distances(side, distance, options["rescale"])
        for side, distance in zip(sides, _per_side(options["distance"]), strict=True)
    )
    visits = visits.double()
    costs = within_x.square() @ visits.sum(2)[..., None] + visits.sum(1)[:, None] @ within_y**2
    costs -= 2 * within_x @ visits @ within_y
    return total / len(y), visits, costs / len(y)


def _distances(series: Batch, distance: Any, rescale: bool) -> Tensor:
    """`[..., n, n]` in float64, with 0 in the padding."""
    table = series.values if distance == "precomputed" else cost_table(series, series, distance)
    mask = series.mask()
    table = table.double().where(mask[..., None] & mask[..., None, :], 0)
    return _divided(table, table.amax((-2, -1), keepdim=True)) if rescale else table


def standardized(steps: Tensor, demonstration: Tensor) -> Tensor:
    """`[..., features]` in units in which the demonstration has a radius of 1.

    Its mean and spread are taken along its path rather than over time, so that its pace has no
    say. A feature that it holds constant gets the mean spread of the others.
    """
    path = demonstration.double() - demonstration[0]
    ranges = path.amax(0) - path.amin(0)
    weights = _arc_weights(_divided(path, ranges))
    mean = (weights * path).sum(0)
    spread = (weights * (path - mean).square()).sum(0).sqrt()
    moves = ranges > 0
    spread = spread.where(moves, _divided(spread.sum(), moves.sum()))
    spread *= moves.sum().clamp_min(1).sqrt()
    return _divided(steps.double() - demonstration[0] - mean, spread).to(steps.dtype)


def whitened(series: Batch, rank: int) -> Batch:
    """Each series along its `rank` main axes, with the same variance along each, and 1 in all.

    Two series that differ by an invertible affine map then differ only by a rotation or mirror.
    """
    weights = (series.mask().double() / series.counts()[..., None])[..., None]
    points = series.filled().double() - series.values[..., :1, :]
    points = points - (weights * points).sum(-2, keepdim=True)
    points = _divided(points, (weights * points.square()).sum(-2, keepdim=True).sqrt())
    variances, axes = torch.linalg.eigh((points.mT @ (weights * points)).nan_to_num(0))
    points = points @ axes[..., -rank:] / (variances[..., None, -rank:] + _LEAST_VARIANCE).sqrt()
    radius = (weights * points.square()).sum((-2, -1), keepdim=True).sqrt()
    return series._replace(values=_divided(points, radius).to(series.values.dtype))


def _arc_weights(path: Tensor) -> Tensor:
    """`[steps, 1]`: the fraction of the length of a `[steps, features]` path around each step."""
    strides = path.diff(dim=0, prepend=path[:1], append=path[-1:]).norm(dim=1, keepdim=True)
    around = strides[1:] + strides[:-1]
    return _divided(around, around.sum())


def _divided(values: Tensor, scale: Tensor) -> Tensor:
    """`values / scale`, with 1 in place of a scale of 0."""
    return values / scale.where(scale != 0, 1)
