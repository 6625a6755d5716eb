"""Two sets of series under a metric, compared a chunk at a time within a fixed memory budget."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from softdtw.core.arrays import as_tensor, has_kernels, moved
from softdtw.core.chunks import chunk_size, slices
from softdtw.core.debiasing import debiased
from softdtw.core.embeddings import suits_products
from softdtw.core.inputs import Batch, matched, rank_of
from softdtw.sets.metrics import DTWMetric, Metric

_PER_PAIR_OPTIONS = ("band", "gamma", "warp_penalty")
_CHUNKS_KEPT = 8  # past this, a chunk is computed again in the backward pass instead of being kept
_COPIES_ARE_SLOW = 16  # so pairs that have to be gathered take this much less at a time


class Comparison:
    """The matrix of `metric` between `xs` and `ys`, or within `xs` if `ys` is None.

    What depends on one series alone is computed here, once; entries are computed when asked for.
    They are on `device`, which is the CPU if the series are on one that has no kernels. `on_pairs`
    is told the size of each chunk that is done.
    """

    def __init__(self, xs: Batch, ys: Batch | None, metric: Metric) -> None:
        self.xs, self.ys = matched(xs, xs if ys is None else ys, ("xs", "ys"))
        self.shape = len(self.xs.values), len(self.ys.values)
        self.device = xs.values.device if has_kernels(xs.values) else torch.device("cpu")
        self.on_pairs: Callable[[int], Any] = lambda count: None
        self.per_pair = self._per_pair_options(metric.options)
        self.training = torch.is_grad_enabled() and (
            metric.hides_parameters
            or any(
                getattr(each, "requires_grad", False)
                for each in (self.xs.values, self.ys.values, *metric.options.values())
            )
        )
        """Whether autograd may be following the entries."""
        # If pairs differ in their options, no work can be shared between them.
        self.metric = metric = Metric(metric.function, metric.options) if self.per_pair else metric
        self.symmetric = ys is None and metric.symmetric
        self._set_budget()
        self._rows = self._prepared(self.xs, 0)
        self._columns = self._rows if self.symmetric else self._prepared(self.ys, 1)

    def with_rows(self, xs: Batch) -> "Comparison":
        """The comparison of other series, of the same steps, with the same `ys`."""
        other = copy.copy(self)
        other.xs, other.shape, other.symmetric = xs, (len(xs.values), self.shape[1]), False
        other._rows = self._prepared(xs, 0)
        return other

    def _per_pair_options(self, options: dict[str, Any]) -> dict[str, Tensor]:
        found = {}
        for name in _PER_PAIR_OPTIONS:
            if rank_of(options.get(name)):
                tensor = as_tensor(options[name], name)
                if tensor.ndim != 2 or any(
                    a not in (1, b) for a, b in zip(tensor.shape, self.shape, strict=True)
                ):
                    raise ValueError(
                        f"{name} must be one value or a matrix that broadcasts to {self.shape}, "
                        f"got shape {tuple(tensor.shape)}"
                    )
                found[name] = moved(tensor, self.device).expand(self.shape)
        return found

    def _set_budget(self) -> None:
        x, y, metric = self.xs.values, self.ys.values, self.metric
        n, m, item, band = x.shape[1], y.shape[1], x.element_size(), metric.options.get("band")
        series = (n * x.shape[2] + m * y.shape[2]) * item
        # Beside any tables, a pair has its gradients, and those again times the incoming one.
        size = metric.tables * n * m * item + 3 * series
        if isinstance(metric, DTWMetric) and not metric.tables:
            if suits_products(x, y, metric.cost, band):
                size = 6 * n * m * item
            elif not self.training and metric.cost != "cosine":
                size = 128
        cells = min(n * m, (2 * band + 2) * max(n, m)) if isinstance(band, int) else n * m
        self._chunk = chunk_size(self.device, size, cells)
        self._gathered_chunk = min(self._chunk, chunk_size(self.device, _COPIES_ARE_SLOW * series))
        self._recompute = self.shape[0] * self.shape[1] > _CHUNKS_KEPT * chunk_size(
            self.device, size
        )

    def _run(self, chunk: Callable[[], Tensor]) -> Tensor:
        if not (self._recompute and self.training and torch.is_grad_enabled()):
            return chunk()
        # A cost may draw noise. Torch restores the generator of the device that an argument is on.
        return checkpoint(lambda _: chunk(), self.xs.values, use_reentrant=False)

    def _prepared(self, series: Batch, side: int) -> tuple[Any, Tensor | None]:
        """A side as the metric takes it, and if it is debiased each series' term with itself."""
        prepared = self.metric.prepare(series, side)
        if not self.metric.debiased:
            return prepared, None

        def own_terms(run: slice) -> Tensor:
            chosen = prepared.select(run)
            return self.metric.compare(chosen, chosen)

        shorter = min(self.xs.values.shape[1], self.ys.values.shape[1])
        runs = slices(len(series.values), max(1, self._chunk * shorter // series.values.shape[1]))
        return prepared, _joined([self._run(partial(own_terms, run)) for run in runs])

    def _entries(self, rows: Any, columns: Any, both: Any) -> Tensor:
        """The entries at `both`, whose rows and columns alone are `rows` and `columns`."""
        (x, within_x), (y, within_y) = self._rows, self._columns
        per_pair = {name: option[both] for name, option in self.per_pair.items()}
        values = self.metric.compare(x.select(rows), y.select(columns), **per_pair)
        if within_x is not None and within_y is not None:
            values = debiased(within_x[rows], values, within_y[columns])
        return moved(values.to(self.xs.values.dtype), self.device)

    def _chunk_of(self, rows: Any, columns: Any, both: Any) -> Tensor:
        values = self._run(partial(self._entries, rows, columns, both))
        self.on_pairs(values.numel())
        return values

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        """`[k]`: the entries at two `[k]` tensors of indices."""
        pairs = ((rows[run], columns[run]) for run in slices(len(rows), self._gathered_chunk))
        return _joined([self._chunk_of(i, j, (i, j)) for i, j in pairs])

    def whole(self) -> Tensor:
        """The matrix."""
        rows, columns = map(range, self.shape)
        return self.triangle(rows) if self.symmetric else self.block(rows, columns)

    def block(self, rows: range, columns: range) -> Tensor:
        """`[rows, columns]`: a rectangle of the matrix."""
        if len(rows) * len(columns) <= self._chunk:
            i, j = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
            return self._chunk_of((i, None), (None, j), (i, j))
        if len(rows) > len(columns):
            return torch.cat([self.block(half, columns) for half in _halves(rows)])
        return torch.cat([self.block(rows, half) for half in _halves(columns)], 1)

    def triangle(self, rows: range) -> Tensor:
        """`[rows, rows]`: a square on the diagonal of a symmetric matrix, for half the work."""
        count = len(rows)
        if count > 1 and count * count > 2 * self._gathered_chunk:
            upper, lower = _halves(rows)
            corner = self.block(upper, lower)
            top = torch.cat([self.triangle(upper), corner], 1)
            return torch.cat([top, torch.cat([corner.T, self.triangle(lower)], 1)])
        own = self._rows[1]
        i, j = torch.triu_indices(count, count, int(own is not None), device=self.device)
        values = self.at(rows.start + i, rows.start + j)
        place = i.new_empty(count, count)
        place[i, j] = place[j, i] = torch.arange(len(i), device=self.device)
        if own is not None:  # the divergence of a series from itself is 0, unless it is NaN
            values = torch.cat([values, 0 * own[rows.start : rows.stop].detach().to(values)])
            place.diagonal().copy_(torch.arange(len(i), len(values), device=self.device))
            self.on_pairs(count)
        return values[place]


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _halves(indices: range) -> tuple[range, range]:
    return indices[: len(indices) // 2], indices[len(indices) // 2 :]
