"""The work space of a batch, and the order of the launches that go through it."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from softdtw.kernels import Grid
from softdtw.kernels.cuda.arguments import Job, Operand, Option, Sizes, operand, option, sealed
from softdtw.kernels.cuda.backward import BACKWARD_RECORD, backward
from softdtw.kernels.cuda.ends import conclude
from softdtw.kernels.cuda.forward import FORWARD_RECORD, Prices, forward
from softdtw.kernels.cuda.handover import Checkpoints
from softdtw.kernels.cuda.plan import CHUNK, LANES, Needs, ceil_div, plan_for

ONE_WARP = {"num_warps": 1, "num_stages": 1, "enable_fp_fusion": True}


def scale_for(gamma: float) -> float:
    """Costs times this are totals. The cap keeps usual costs below `FAR` at a vanishing γ."""
    return min(1 / (gamma * math.log(2)), 1e170) if gamma > 0 else 1.0


def batch_of(*given: object) -> tuple[int, int]:
    shapes = [each.shape for each in given if isinstance(each, Tensor)]
    return max(shape[0] for shape in shapes), max(shape[1] for shape in shapes)


def layout_of(grid: Grid, device: torch.device) -> tuple[Option, Option, Option, bool]:
    """The fields of a `Job` that come from the grid."""
    return (
        option(grid.x_lengths, torch.int64, device),
        option(grid.y_lengths, torch.int64, device),
        option(grid.band, torch.int32, device),
        bool(grid.subsequence),
    )


class Sweep:
    """A pass forward through `[p, q]` pairs of n × m cells and, if it `returns`, a pass back.

    A subclass says where costs come from and where mass goes, by setting the four attributes below.
    With `moving`, a tangent is carried along. `table_bytes` is what a subclass keeps for each cell
    of a window; without tables there is a single window.
    """

    prices: Prices
    tangents: Prices | None = None
    alignment: Operand
    d_alignment: Operand | None = None

    def __init__(
        self,
        like: Tensor,
        shape: tuple[int, int, int, int],
        grid: Grid,
        returns: bool,
        moving: bool,
        table_bytes: int = 0,
    ) -> None:
        self.like, self.shape, self.layout = like, shape, layout_of(grid, like.device)
        self.scale, self.soft = scale_for(grid.gamma), bool(grid.gamma > 0)
        self.returns, self.moving, self.staged = returns, moving, table_bytes > 0
        p, q, n, m = shape
        self.channels = channels = 2 if moving else 1
        shares_per_cell = 2 * channels if returns else 0
        needs = Needs(
            per_position=16 * channels + LANES * (shares_per_cell * like.itemsize + table_bytes),
            per_column=16 * channels,
            per_checkpoint=8 * channels * FORWARD_RECORD.value if returns else 0,
            windowed=self.staged,
        )
        self.plan = plan = plan_for(n, m, m if grid.band is None else grid.band_width, needs)
        self.pairs = ceil_div(p * q, ceil_div(p * q, plan.pairs_per_run))
        self.cells = self.pairs * plan.positions * LANES
        self.values = like.new_empty((p, q), dtype=torch.float64)
        self.shares = like.new_empty(self.cells * shares_per_cell)
        self.strip_warps = like.new_zeros((p, q, plan.strips if returns else 0))

        # One fill clears all that the sweeps poll. Even sizes keep each part aligned.
        edge_words = CHUNK + self.pairs * channels * plan.positions
        end_words = self.pairs * channels * (m + m % 2)
        words = like.new_zeros(2 * (edge_words + end_words), dtype=torch.int64)
        self.down_edges, self.up_edges, self.ends, self.seeds = words.split_with_sizes(
            (edge_words, edge_words, end_words, end_words)
        )

        # A pass that is never repeated overwrites one record for each strip.
        in_place = plan.strips if plan.windows > 1 else 0, 1
        self.record_strides = (plan.checkpoints, plan.checkpoint_stride) if returns else in_place
        size = self.pairs * channels * self.record_strides[0] * FORWARD_RECORD.value
        self.records = like.new_empty(size, dtype=torch.float64)
        size = self.pairs * channels * in_place[0] * BACKWARD_RECORD.value
        self.carried = Checkpoints(like.new_empty(size), *sealed(*in_place, 0, 0))

    def priced(self, cost: Tensor, penalty: Tensor | None) -> Prices:
        return Prices(operand(cost), option(penalty, self.like.dtype, cost.device))

    def warps(self) -> Tensor:
        return self.strip_warps.sum(-1)

    def fill(self, job: Job, pairs: int) -> None:
        """Make the costs of a window ready."""

    def run(self, drain: Callable[[Job, int], None] | None = None) -> None:
        """Sweep every pair. `drain` sees each window's mass before the next overwrites it."""
        count, last = self.values.numel(), self.plan.windows - 1
        for first in range(0, count, self.pairs):
            pairs = min(self.pairs, count - first)
            jobs = [self._job(first, pairs, window) for window in range(last + 1)]
            for window, job in enumerate(jobs):
                if first or window:
                    self.down_edges.zero_()
                self._go_down(job, pairs, window, self.returns and window == last)
            conclude[(pairs,)](
                job, self.ends, self.seeds, self.values, self.scale, self.soft, self.moving,
                **ONE_WARP,
            )  # fmt: skip
            for window in range(last, -1, -1) if self.returns else ():
                if window < last:
                    self.down_edges.zero_()
                    self._go_down(jobs[window], pairs, window, keep_shares=True)
                if first or window < last:
                    self.up_edges.zero_()
                self._go_up(jobs[window], pairs)
                if drain:
                    drain(jobs[window], pairs)

    def _job(self, first: int, pairs: int, window: int) -> Job:
        plan, (_, q, n, m) = self.plan, self.shape
        start = window * plan.window
        times = start, min(start + plan.window, plan.finish), plan.finish
        sizes = sealed(n, m, pairs, plan.strips, plan.slots, plan.pitch, plan.positions, *times)
        return Job._make((Sizes(*sizes), *sealed(first, q), *self.layout, self.staged))

    def _go_down(self, job: Job, pairs: int, window: int, keep_shares: bool) -> None:
        around = (window, window + 1) if self.returns else (0, 0)
        checkpoints = Checkpoints(self.records, *sealed(*self.record_strides, *around))
        self.fill(job, pairs)
        forward[(pairs * self.plan.slots,)](
            job, self.prices, self.tangents, self.scale, self.down_edges, self.ends, checkpoints,
            self.shares, keep_shares, self.soft, **ONE_WARP,
        )  # fmt: skip

    def _go_up(self, job: Job, pairs: int) -> None:
        backward[(pairs * self.plan.slots,)](
            job, self.shares, self.values, self.up_edges, self.seeds, self.carried,
            self.alignment, self.d_alignment, self.strip_warps, **ONE_WARP,
        )  # fmt: skip
