"""A batch of paths, each held as its *spans*: `[n, 2]`, the columns `start:stop` of each row."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def path_table(spans: Tensor, m: int) -> Tensor:
    """`[pairs, n, m]`: true on the path."""
    columns = torch.arange(m, device=spans.device, dtype=spans.dtype)
    return (spans[..., :1] <= columns) & (columns < spans[..., 1:])


def widened(spans: Tensor, radius: int) -> Tensor:
    """The spans of the cells that are at most `radius` rows and columns away from the path."""
    n = spans.shape[1]
    rows, (start, stop) = torch.arange(n, device=spans.device), spans.cummax(1).values.unbind(2)
    above, below = (rows - radius).clamp_min(0), (rows + radius).clamp_max(n - 1)
    return torch.stack([start[:, above] - radius, stop[:, below] + radius], 2)


class Cells(NamedTuple):
    """Paths as a sparse table A, with one entry on each antidiagonal.

    The tensors are `[pairs · (n + m - 1)]`. Rows and columns are numbered through the whole batch.
    """

    rows: Tensor
    columns: Tensor
    weights: Tensor
    """1, or 0 on an antidiagonal that the path skips."""
    shape: tuple[int, int, int]
    """`(pairs, n, m)`."""

    @staticmethod
    def of(spans: Tensor, y: Tensor) -> "Cells":
        """With as many columns as `[pairs, m, ...]` has steps, and in its dtype."""
        (pairs, n, _), m = spans.shape, y.shape[1]
        start, stop = spans.long().unbind(2)
        diagonals = torch.arange(n + m - 1, device=spans.device)
        begins = start.new_zeros(pairs, n + m - 1)
        begins.scatter_add_(1, (start + diagonals[:n])[:, 1:], stop[:, 1:].sign())
        rows = begins.cumsum_(1)
        columns = diagonals - rows
        weights = (columns < stop.gather(1, rows)).to(y.dtype)
        pair = torch.arange(pairs, device=spans.device)[:, None]
        rows, columns = rows.add_(pair, alpha=n), columns.clamp_max_(m - 1).add_(pair, alpha=m)
        return Cells(rows.view(-1), columns.view(-1), weights.view(-1), (pairs, n, m))

    def transposed(self) -> "Cells":
        pairs, n, m = self.shape
        return Cells(self.columns, self.rows, self.weights, (pairs, m, n))

    def row_sums(self) -> Tensor:
        """`[pairs, n]`."""
        pairs, n, _ = self.shape
        return (
            self.weights.new_zeros(pairs * n).index_add_(0, self.rows, self.weights).view(pairs, n)
        )

    def times(self, table: Tensor) -> Tensor:
        """`A @ table`, as sums of the table's rows."""
        pairs, n, _ = self.shape
        summed = embedding_bag(
            self.columns,
            table.flatten(0, 1).contiguous(),
            torch.searchsorted(self.rows, torch.arange(pairs * n, device=table.device)),
            mode="sum",
            per_sample_weights=self.weights,
        )
        return summed.view(pairs, n, table.shape[2])

    def dot(self, table: Tensor) -> Tensor:
        """`[pairs]`: the sum of an n × m table over each path."""
        pairs, n, m = self.shape
        on_path = table.take(self.rows * m + self.columns % m) * self.weights
        return on_path.view(pairs, n + m - 1).sum(1)
