"""Two sets of series under a metric, compared a piece at a time within a fixed memory budget."""

from collections.abc import Callable
from functools import partial
from inspect import isfunction
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from softdtw.core.inputs import Batch, as_tensor, matched, moved, rank_of
from softdtw.divergences import debiased
from softdtw.sets.metrics import MetricFunction, plain_recipe, recipe_for, unwrapped

# The limits of one piece on a CPU. The cells keep it short enough for Ctrl-C and a progress bar.
_BYTES, _CELLS = 2**27, 2**30
_GPU_FACTOR = 16
_COPIED_BYTES = 2**22
_PER_PAIR_OPTIONS = ("band", "gamma", "warp_penalty")


class Comparison:
    """The matrix of `metric` between `xs` and `ys`, or within `xs` if `ys` is None.

    What depends on one series alone is computed here, once; entries are computed when asked for.
    `on_pairs` is told the size of each piece that is done.
    """

    def __init__(
        self, xs: Batch, ys: Batch | None, metric: MetricFunction, options: dict[str, Any]
    ) -> None:
        self.xs, self.ys = matched(xs, xs if ys is None else ys, ("xs", "ys"))
        self.metric, self.options = unwrapped(metric, options)
        self.shape = len(self.xs.values), len(self.ys.values)
        self.device = xs.values.device
        self.on_pairs: Callable[[int], Any] = lambda count: None
        self.per_pair = self._per_pair_options()
        shared = {name: each for name, each in self.options.items() if name not in self.per_pair}
        self.recipe = (plain_recipe if self.per_pair else recipe_for)(self.metric, shared)
        self.symmetric = ys is None and self.recipe.symmetric
        self._set_budget()
        first = self.recipe.prepare(self.xs, 0)
        self._sides = first, first if self.symmetric else self.recipe.prepare(self.ys, 1)
        if self.recipe.debiased:
            own = self._own_terms(first, self.xs)
            self._own = own, own if self.symmetric else self._own_terms(self._sides[1], self.ys)

    def _per_pair_options(self) -> dict[str, Tensor]:
        found = {}
        for name in _PER_PAIR_OPTIONS:
            option = self.options.get(name)
            if rank_of(option):
                tensor = moved(as_tensor(option, name), self.device)
                if tensor.ndim != 2 or any(
                    a not in (1, b) for a, b in zip(tensor.shape, self.shape, strict=True)
                ):
                    raise ValueError(
                        f"{name} must be one value or a matrix that broadcasts to {self.shape}, "
                        f"got shape {tuple(tensor.shape)}"
                    )
                found[name] = tensor.expand(self.shape)
        return found

    def _set_budget(self) -> None:
        x, y = self.xs.values, self.ys.values
        n, m, item = x.shape[1], y.shape[1], x.element_size()
        factor = _GPU_FACTOR if self.device.type == "cuda" else 1
        copied = (n * x.shape[2] + m * y.shape[2]) * item
        # Beside any tables, a pair may need its two gradients, a band, and cosine's unit vectors.
        size = (
            self.recipe.tables * n * m * item
            + 3 * copied
            + 64 * n * (self.xs.lengths is not None or self.ys.lengths is not None)
        )
        band = self.options.get("band")
        cells = min(n * m, (2 * band + 2) * max(n, m)) if isinstance(band, int) else n * m
        self._piece = max(
            1, min(factor * _BYTES // size, max(factor**2 * _CELLS // max(cells, 1), 16))
        )
        self._gathered_piece = min(self._piece, max(factor**2 * _COPIED_BYTES // copied, 64))
        # Past the budget, a piece is computed again in the backward pass instead of being kept.
        self._recompute = self.shape[0] * self.shape[1] * size > 2 * factor * _BYTES

    def training(self) -> bool:
        """Whether autograd may be following the entries."""
        given = tree_leaves([self.xs.values, self.ys.values, self.metric, self.options])
        return torch.is_grad_enabled() and any(map(_may_learn, given))

    def _run(self, piece: Callable[..., Tensor], *arguments: Any) -> Tensor:
        if self._recompute and self.training():
            return checkpoint(piece, *arguments, use_reentrant=False)
        return piece(*arguments)

    def _own_terms(self, side: Any, series: Batch) -> Tensor:
        def piece(start: int) -> Tensor:
            chosen = side.select(slice(start, start + step))
            return self.recipe.compare(chosen, chosen)

        shorter = min(self.xs.values.shape[1], self.ys.values.shape[1])
        step = max(1, self._piece * shorter // series.values.shape[1])
        starts = range(0, max(len(series.values), 1), step)
        return torch.cat([self._run(piece, start) for start in starts])

    def _entries(self, rows: Any, columns: Any, both: Any) -> Tensor:
        """The entries at `both`, whose rows and columns alone are `rows` and `columns`."""
        per_pair = {name: option[both] for name, option in self.per_pair.items()}
        x, y = self._sides[0].select(rows), self._sides[1].select(columns)
        values = self.recipe.compare(x, y, **per_pair)
        if self.recipe.debiased:
            values = debiased(values, self._own[0][rows], self._own[1][columns])
        return values.to(self.xs.values.dtype).to(self.device)

    def _piece_of(self, rows: Any, columns: Any, both: Any) -> Tensor:
        values = self._run(partial(self._entries, rows, columns, both))
        self.on_pairs(values.numel())
        return values

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        """`[k]`: the entries at two `[k]` tensors of indices."""
        pieces = zip(
            rows.split(self._gathered_piece), columns.split(self._gathered_piece), strict=True
        )
        return torch.cat([self._piece_of(i, j, (i, j)) for i, j in pieces])

    def block(self, rows: range, columns: range) -> Tensor:
        """`[rows, columns]`: a rectangle of the matrix."""
        if len(rows) * len(columns) <= self._piece:
            i, j = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
            return self._piece_of((i, None), (None, j), (i, j))
        if len(rows) > len(columns):
            return torch.cat([self.block(half, columns) for half in _halves(rows)])
        return torch.cat([self.block(rows, half) for half in _halves(columns)], 1)

    def triangle(self, rows: range) -> Tensor:
        """`[rows, rows]`: a square on the diagonal of a symmetric matrix, for half the work."""
        count = len(rows)
        if count > 1 and count * count > 2 * self._gathered_piece:
            upper, lower = _halves(rows)
            corner = self.block(upper, lower)
            top = torch.cat([self.triangle(upper), corner], 1)
            return torch.cat([top, torch.cat([corner.T, self.triangle(lower)], 1)])
        i, j = torch.triu_indices(count, count, device=self.device)
        values = self.at(rows.start + i, rows.start + j)
        place = i.new_empty(count, count)
        place[i, j] = place[j, i] = torch.arange(len(i), device=self.device)
        return values[place]


def _may_learn(given: Any) -> bool:
    """A user's function can hold parameters that cannot be seen from here."""
    ours = isfunction(given) and str(given.__module__).startswith("softdtw.")
    return not ours if callable(given) else getattr(given, "requires_grad", False)


def _halves(indices: range) -> tuple[range, range]:
    return indices[: len(indices) // 2], indices[len(indices) // 2 :]
