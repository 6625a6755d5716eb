"""Exact nearest neighbours."""

import math
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from softdtw.bands import Itakura
from softdtw.core.inputs import Lengths, Series, refuse_channels_first, refuse_nan
from softdtw.core.options import column_ranges
from softdtw.core.progress import progress_bar
from softdtw.functional import dtw
from softdtw.sets.comparison import Comparison
from softdtw.sets.metrics import DTWMetric, Metric, MetricFunction, as_metric

_QUERIES, _REFERENCES = 256, 8192  # the part of the matrix that is held at a time
_CELLS_WORTH_A_BOUND = 10**7
_PATIENCE = 64  # a bound must prune by the time that one reference in this many is done


def nearest_neighbors(
    queries: Series,
    references: Series,
    k: int = 1,
    metric: MetricFunction = dtw,
    *,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    progress: bool = False,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """The `k` references nearest to each query: `(values, indices)`, both `[queries, k]`.

    The search is exact and streams over the references. The nearest comes first, and ties go to the
    lower index. The values are differentiable. The other arguments are those of
    `pairwise`, with the queries as `xs`.

    >>> references = torch.randn(100, 30)
    >>> softdtw.nearest_neighbors(references[7:9], references, band=3)[1]
    tensor([[7],
            [8]])
    """
    xs, resolved = as_metric(metric, options).read(queries, x_lengths, "queries", 0)
    ys, resolved = resolved.read(references, y_lengths, "references", 1)
    p, q = len(xs.values), len(ys.values)
    if not isinstance(k, Integral) or not 1 <= k <= q:
        raise ValueError(f"k must be from 1 to the number of references, {q}, got {k!r}")
    if not p:
        return xs.values.new_empty(0, k), xs.values.new_empty(0, k, dtype=torch.int64)
    refuse_channels_first(xs, ys)
    if type(resolved) is not Metric:  # a user's own metric may know what to do with gaps
        refuse_nan(xs, "queries")
        refuse_nan(ys, "references")
    comparison = Comparison(xs, ys, resolved)
    with torch.no_grad(), progress_bar(progress, p * q, "neighbours", "pair") as bar:
        comparison.on_pairs = bar.update
        found = [_search(comparison, range(p)[i : i + _QUERIES], k) for i in range(0, p, _QUERIES)]
    values, indices = (torch.cat(parts) for parts in zip(*found, strict=True))
    if comparison.training:
        rows = torch.arange(p, device=indices.device).repeat_interleave(k)
        values = comparison.at(rows, indices.flatten()).view(p, k)
    return values.to(xs.values.device), indices.to(xs.values.device)


def _search(comparison: Comparison, rows: range, k: int) -> tuple[Tensor, Tensor]:
    best = comparison.xs.values.new_empty(len(rows), 0, device=comparison.device)
    indices = best.long()
    envelopes = _envelopes(comparison, rows) if _bound_pays(comparison) else None
    for start in range(0, comparison.shape[1], _REFERENCES):
        columns = range(comparison.shape[1])[start : start + _REFERENCES]
        if envelopes is None:
            values = comparison.block(rows, columns)
        else:
            values = _pruned_block(comparison, rows, columns, envelopes, best, k)
        numbers = torch.arange(columns.start, columns.stop, device=best.device).expand_as(values)
        best, order = torch.cat([best, values], 1).sort(dim=1, stable=True)
        best, indices = best[:, :k], torch.cat([indices, numbers], 1).gather(1, order[:, :k])
    return best, indices


def _bound_pays(comparison: Comparison) -> bool:
    metric, xs, ys = comparison.metric, comparison.xs, comparison.ys
    return (
        isinstance(metric, DTWMetric)
        and metric.is_plain_dtw
        and xs.values.is_cpu
        and isinstance(metric.path_options.band, Integral | Itakura)
        and metric.cost in ("sqeuclidean", "l1")
        and xs.lengths is None
        and ys.lengths is None
        and xs.values.shape[2] == ys.values.shape[2]
        and len(xs.values) * ys.values.numel() * 10 >= _CELLS_WORTH_A_BOUND
    )


def _envelopes(comparison: Comparison, rows: range) -> tuple[Tensor, Tensor]:
    """The least and greatest of each query over the steps that a reference's step may match."""
    queries, m = comparison.xs.values[rows.start : rows.stop], comparison.ys.values.shape[1]
    band = comparison.metric.options["band"]
    start, stop = torch.from_numpy(column_ranges(band, m, queries.shape[1])).T
    # Two windows of a power of two cover any range, so each doubling serves the ranges it fits.
    windows, span = torch.cat([queries, -queries]), 1
    lowest = windows.new_empty(len(windows), m, windows.shape[2])
    while (fits := stop - start >= span).any():
        lowest[:, fits] = windows[:, start[fits]].minimum(windows[:, stop[fits] - span])
        windows, span = windows[:, :-span].minimum(windows[:, span:]), 2 * span
    return lowest[: len(queries)], -lowest[len(queries) :]


def _pruned_block(
    comparison: Comparison,
    rows: range,
    columns: range,
    envelopes: tuple[Tensor, Tensor],
    best: Tensor,
    k: int,
) -> Tensor:
    """A block of the matrix, with inf wherever a lower bound shows that an entry is not needed."""
    from softdtw.kernels.cpu.bounds import lb_keogh

    references = comparison.ys.values[columns.start : columns.stop]
    squared = comparison.metric.options.get("cost") != "l1"
    rounding = 1 - 4 * torch.finfo(best.dtype).eps * references[0].numel()
    bounds, order = (lb_keogh(*envelopes, references, squared) * rounding).sort(1)
    values, done = torch.full_like(bounds, math.inf), 0
    while done < len(columns):  # the most promising first, in rounds that grow
        ranks = slice(done, max(4 * done, 2 * k))
        needed = torch.ones_like(bounds[:, ranks], dtype=torch.bool)
        if done + best.shape[1] >= k:
            known = torch.cat([best, values.gather(1, order[:, :done])], 1)
            needed = ~(bounds[:, ranks] > known.kthvalue(k, 1, keepdim=True).values)
        if 2 * needed.sum() > needed.numel() and done * _PATIENCE > len(columns):
            comparison.on_pairs(-done * len(rows))
            return comparison.block(rows, columns)  # the bound is loose, and a block copies less
        i, rank = needed.nonzero().T
        j = order[:, ranks][i, rank]
        values[i, j] = comparison.at(rows.start + i, columns.start + j)
        comparison.on_pairs(needed.numel() - len(i))
        done = ranks.stop
    return values
