"""The matrix of a metric between two sets of series."""

from typing import Any

from torch import Tensor

from softdtw.core.checks import require_memory
from softdtw.core.inputs import Batch, Lengths, Series, refuse_channels_first
from softdtw.core.progress import progress_bar
from softdtw.divergences import soft_dtw_divergence
from softdtw.sets.comparison import Comparison
from softdtw.sets.metrics import Metric, MetricFunction, as_metric


def pairwise(
    xs: Series,
    ys: Series | None = None,
    metric: MetricFunction = soft_dtw_divergence,
    *,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    progress: bool = False,
    **options: Any,
) -> Tensor:
    """`[p, q]`: `metric` between every series of `xs` and every series of `ys`.

    It is differentiable, and works in chunks so that its memory, the result apart, stays bounded.

    Args:
        xs: p series, as `[p, time]`, `[p, time, features]`, a list or a `PackedSequence`.
        ys: q series. None compares `xs` with itself, for half the work if the metric is symmetric.
        metric: any of the package's functions that gives one value for each pair, or your own.
            Yours gets two `[pairs, time, features]` tensors, and `x_lengths` or `y_lengths` for a
            side that is ragged.
        x_lengths: `[p]`, the steps of each padded series; likewise `y_lengths`.
        progress: show a progress bar.
        **options: passed to `metric`.

    >>> softdtw.pairwise(torch.randn(5, 40), metric=softdtw.dtw, band=4).shape
    torch.Size([5, 5])
    """
    if ys is None and y_lengths is not None:
        raise ValueError("y_lengths was given without ys")
    given = as_metric(metric, options)
    rows, resolved = given.read(xs, x_lengths, "xs", 0)
    if ys is None:
        return matrix_of(rows, None, resolved.within(0) if given.symmetric else resolved, progress)
    return matrix_of(rows, *resolved.read(ys, y_lengths, "ys", 1), progress)


def matrix_of(rows: Batch, columns: Batch | None, metric: Metric, progress: bool = False) -> Tensor:
    """`pairwise` for checked sets and a resolved metric."""
    refuse_channels_first(rows, columns or rows)
    p, q = len(rows.values), len((rows if columns is None else columns).values)
    require_memory(
        2 * p * q * rows.values.element_size(),
        rows.values.device,
        "the matrix of all pairs",
        "use nearest_neighbors, or a few rows at a time",
    )
    if not p or not q:
        return rows.values.new_empty(p, q)
    comparison = Comparison(rows, columns, metric)
    total = p * (p + 1) // 2 if comparison.symmetric else p * q
    with progress_bar(progress, total, "pairwise", "pair") as bar:
        comparison.on_pairs = bar.update
        return comparison.whole().to(rows.values.device)
