"""A reward for each step of a rollout, from its alignment with one demonstration."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from softdtw.core.arrays import as_tensor
from softdtw.core.chunks import chunk_size, slices
from softdtw.core.costs import cost_table
from softdtw.core.inputs import Batch, Lengths, Series, as_batch, as_set, rank_of, refuse_nan
from softdtw.core.problem import Problem
from softdtw.functional import soft_dtw
from softdtw.gromov.batching import solve
from softdtw.gromov.spaces import Space
from softdtw.sets.metrics import DTWMetric, GromovMetric, MetricFunction, as_metric

# Standardised steps are about 1 apart. A larger penalty pays a rhythmic gait to stand still
# rather than be out of phase, and a smaller one forgives a late start.
GAMMA, WARP_PENALTY = 0.05, 0.15
BAND_FRACTION = 0.05  # Gromov-DTW has no warp penalty, so a band does that job
_LEAST_VARIANCE = 1e-3  # whitening does not magnify directions weaker than this, such as noise
_BYTES_A_CELL = 32
_PER_ROLLOUT = "gamma", "band", "warp_penalty"


class _Charges(NamedTuple):
    """What a chunk of rollouts has to pay."""

    total: Tensor
    """`[batch]`: the metric."""
    rows: Tensor
    """`[batch, n]`: the costs of each row, summed over the alignment."""
    missing: Tensor
    """Broadcasts to `[batch, n]`: the price of a missing step, for a rollout that ends at each."""


@torch.no_grad()
def alignment_rewards(
    rollouts: Series,
    demonstration: Any,
    metric: MetricFunction = soft_dtw,
    *,
    lengths: Lengths = None,
    standardize: bool | None = None,
    **options: Any,
) -> Tensor:
    """A reward for each step of each rollout, which is higher where it follows the demonstration.

    A step is charged for the cells of the alignment in its row. What is left of the metric, such
    as warp penalties, is spread evenly, so that a rollout's rewards sum to minus the metric
    (Gromov-DTW is first divided by the demonstration's length).

    A rollout shorter than the demonstration also pays, at its last step, for each step that is
    missing; otherwise an agent would gain by falling over at once. The price is its cost against
    the demonstration's end or, under Gromov-DTW, twice the mean cost of a step that never moves.
    For a rollout that is not finished, pass `subsequence="prefix"`, which charges nothing for
    the rest.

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
    if given := {"x_lengths", "y_lengths"} & options.keys():
        raise TypeError(f"{given.pop()} is no option here: pass the rollouts' as lengths")
    resolved = as_metric(metric, options)
    if not isinstance(resolved, DTWMetric | GromovMetric):
        raise TypeError(
            "metric must be soft_dtw, dtw, soft_dtw_divergence, gromov_dtw or "
            f"gromov_dtw_divergence, whose alignments are known; got {metric!r}"
        )
    x, y, resolved = _read(rollouts, lengths, demonstration, resolved)
    if standardize is None:
        standardize = not (resolved.hides_parameters or any(resolved.takes_matrices))
    elif standardize and any(resolved.takes_matrices):
        raise ValueError("a precomputed distance cannot be standardised; use rescale=True")
    like, (count, n, _), m = x.values, x.values.shape, len(y.values)
    if not count:
        return like.new_zeros(0, n)

    if not resolved.hides_parameters:  # a user's function may need its own device
        x, y = x.near_kernels(), y.near_kernels()
    charge = _gromov_charges if isinstance(resolved, GromovMetric) else _dtw_charges
    found = []
    for rows in slices(count, chunk_size(like.device, _BYTES_A_CELL * max(n, m) ** 2)):
        chunk = x.select(rows)
        own = as_metric(resolved.function, _options_of(rows, resolved.options, count))
        with torch.autocast(like.device.type, enabled=False):
            charges = charge(chunk, y, own, standardize)
        whole = 0 if own.options.get("subsequence") else m
        found.append(-_step_costs(chunk.near_kernels(), charges, whole))
    return torch.cat(found).to(like.dtype).to(like.device)


def _read(
    rollouts: Series, lengths: Lengths, demonstration: Any, metric: Any
) -> tuple[Batch, Batch, Any]:
    """`[batch, n, features]`, `[m, features]` on the same device, and the metric for them."""
    y = as_batch(demonstration, None, "demonstration")
    if y.values.ndim != 2:
        raise ValueError(
            "demonstration must be one series, an array of [steps, features], got shape "
            f"{tuple(y.values.shape)}"
        )
    refuse_nan(y, "demonstration", infinity_too=True)
    if getattr(rollouts, "ndim", None) == 2 and y.values.shape[1] > 1:
        raise ValueError(
            "rollouts must be [batch, time, features] or a list, but has two dimensions: pass "
            "rollouts[None] for a single one, or rollouts[..., None] for a single feature"
        )
    if metric.takes_matrices[0]:
        x, metric = metric.read(rollouts, lengths, "rollouts", 0)
    else:
        x = as_set(rollouts, lengths, "rollouts", "lengths")
    if metric.takes_matrices[1]:
        metric.read(y.values[None], None, "demonstration", 1)
    own, shown = x.values.shape[2], y.values.shape[1]
    same_space = isinstance(metric, DTWMetric) and not metric.hides_parameters
    if same_space and len(x.values) and own != shown:
        raise ValueError(
            f"the rollouts have {own} features but the demonstration has {shown}; for different "
            "spaces, pass metric=softdtw.gromov_dtw"
        )
    if x.values.device.type != "mps":  # which has no float64
        x = x._replace(values=x.values.to(torch.promote_types(x.values.dtype, y.values.dtype)))
    return x, Batch(y.values.to(x.values.dtype).to(x.values.device), None), metric


def _options_of(rows: slice, options: dict[str, Any], count: int) -> dict[str, Any]:
    """The options, with only a chunk's part of those that have a value for each rollout."""
    options = dict(options)
    for name in _PER_ROLLOUT:
        if rank_of(options.get(name)):
            each = as_tensor(options[name], name)
            if each.shape not in ((1,), (count,)):
                raise ValueError(
                    f"{name} must be one value, or one for each of {count} rollouts, got shape "
                    f"{tuple(each.shape)}"
                )
            options[name] = each.expand(count)[rows]
    return options


def _step_costs(x: Batch, charges: _Charges, whole: int) -> Tensor:
    """`[batch, n]`: the total divided among the steps. Those short of `whole` are charged too."""
    counts, mask = x.counts()[:, None], x.mask()
    total, rows, missing = (each.to(mask.device).double() for each in charges)
    rows = rows.where(mask, 0)
    rows += (total[:, None] - rows.sum(1, keepdim=True)) / counts
    is_last = torch.arange(mask.shape[1], device=mask.device) == counts - 1
    rows += ((whole - counts) * missing).where(is_last & (counts < whole), 0)
    return rows.where(mask, 0)


def _dtw_charges(x: Batch, y: Batch, metric: Any, standardize: bool) -> _Charges:
    if standardize:
        x, y = (each._replace(values=standardized(each.values, y.values)) for each in (x, y))
    gamma = GAMMA if "gamma" in metric.options or metric.path_options.gamma else 0.0
    defaults = {"cost": "euclidean", "gamma": gamma, "warp_penalty": WARP_PENALTY}
    metric = as_metric(metric.function, defaults | metric.options)
    costs = cost_table(x, y, metric.cost)
    problem = Problem.of_cost(costs, x.lengths, None, metric.path_options)
    total, visits = problem.value_and_alignment()
    if metric.debiased:
        total = metric.function(x, y, **metric.options)
    costs = costs.to(visits.device)
    rows = (visits * costs).where(visits != 0, 0).sum(2)  # a cost can be inf
    return _Charges(total, rows, costs[..., -1])


def _gromov_charges(x: Batch, y: Batch, metric: Any, standardize: bool) -> _Charges:
    """Under the alignment A, cell (i, j) costs `Σ (C[i, k] - D[j, l])² A[k, l]` over k and l."""
    m = len(y.values)
    if standardize:
        rank = min(x.values.shape[2], y.values.shape[1])
        x, y = whitened(x, rank), whitened(y, rank)
    band = (BAND_FRACTION * x.counts().clamp_min(m)).ceil().long()
    defaults = {"gamma": 0.0, "rescale": not standardize, "band": band}
    metric = as_metric(metric.function, defaults | metric.options)
    first, second = metric.prepare(x, 0), metric.prepare(y, 1)
    total, visits, *_ = solve(first, second, metric.gamma, metric.search._replace(aligned=True))
    if metric.debiased:
        total = metric.function(x, y, **metric.options)

    visits = visits.double()
    (u, v), (p, q) = _factors(first), _factors(second)  # C = u vᵀ and D = p qᵀ
    in_row, in_column = visits.sum(2, keepdim=True), visits.sum(1)[..., None]
    of_x = (u @ (v.mT @ (in_row * v)) * u).sum(2)
    of_y = (p @ (q.mT @ (in_column * q)) * p).sum(2, keepdim=True)
    across = u @ (v.mT @ visits @ q)
    rows = in_row[..., 0] * of_x + (visits @ of_y)[..., 0] - 2 * (across * (visits @ p)).sum(2)
    # Any fall can be mapped onto some demonstration's end, so its last cell would be too cheap.
    # Since (C - D)² ≤ C² + D², this price is about the most that a shape of its size costs.
    mean_square = ((p.mT @ p) * (q.mT @ q)).sum() / m**2
    return _Charges(total / m, rows / m, 2 * mean_square)


def _factors(space: Space) -> tuple[Tensor, Tensor]:
    """Two matrices u and v whose product u vᵀ is the distances. Points give narrow ones."""
    values = space.values
    if not space.has_points:
        return values, torch.eye(values.shape[-1], dtype=values.dtype, device=values.device)
    norms = values.square().sum(-1, keepdim=True)
    ones = torch.ones_like(norms)
    return torch.cat([norms, ones, -2 * values], -1), torch.cat([ones, norms, values], -1)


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
