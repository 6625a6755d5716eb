"""Every match of a query in a recording."""

import bisect
import math
import sys
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.core import operators
from softdtw.core.checks import check_count
from softdtw.core.costs import Cost, cost_table
from softdtw.core.eager import eager
from softdtw.core.inputs import Batch, Series, as_pair, refuse_nan
from softdtw.core.options import PathOptions
from softdtw.core.problem import Problem
from softdtw.kernels import Grid, Rule
from softdtw.steps import StepRule, as_steps

_PENALTY_OVER_COST = 0.25
_STEPS_SAMPLED = 64
_BLOCK = 1024
_ROUNDING = 1e-6


class Matches(NamedTuple):
    """The result of `find`, best first. Match i is `recording[starts[i]:stops[i]]`."""

    values: Tensor
    """`[matches]`: the DTW of the query and each match, penalties included; differentiable."""
    starts: Tensor
    """`[matches]` int64."""
    stops: Tensor
    """`[matches]` int64."""


@eager
def find(
    query: Series,
    recording: Series,
    k: int | None = None,
    threshold: float | None = None,
    *,
    gamma: float = 0.0,
    cost: Cost = "sqeuclidean",
    warp_penalty: float | None = None,
    steps: StepRule = None,
) -> Matches:
    """The best matches of `query` in `recording` that do not overlap: `(values, starts, stops)`.

    Each is the best match in what the better ones have left of the recording. With a named cost,
    memory is linear in the recording.

    Args:
        query: `[n, features]` or `[n]`.
        recording: `[m, features]` or `[m]`.
        k: the most matches. By default 1, or with a threshold as many as there are.
        threshold: the greatest value that a match may have.
        gamma: with γ > 0, a match ends where subsequence soft-DTW is least, starts where the best
            path to there does, and has the value of `soft_dtw`.
        warp_penalty: it keeps a match from collapsing onto a few steps. By default it is a quarter
            of the mean cost between two steps of the query, or 0 if `steps` has penalties.
        cost: as in `soft_dtw`, like `steps`.

    >>> recording = torch.tensor([9.0, 1, 2, 3, 9, 9, 1, 2, 2, 3, 9])
    >>> values, starts, stops = softdtw.find(torch.tensor([1.0, 2, 3]), recording, k=2)
    >>> starts.tolist(), stops.tolist()
    ([1, 6], [4, 10])
    """
    x, y = as_pair(query, recording, None, None)
    if x.values.ndim != 2 or y.values.ndim != 2:
        raise ValueError(
            "find takes one query and one recording, each [time] or [time, features], got shapes "
            f"{tuple(x.values.shape)} and {tuple(y.values.shape)}"
        )
    for name, side in ("query", x), ("recording", y):
        refuse_nan(side, name)
    most = (1 if threshold is None else len(y.values)) if k is None else k
    check_count(most, "k")
    if threshold is not None and math.isnan(threshold):
        raise ValueError("threshold must be a number, got nan")
    if warp_penalty is None:
        warp_penalty = 0.0 if as_steps(steps).has_penalties() else _default_penalty(x, cost)
    options = PathOptions(float(gamma), None, float(warp_penalty), steps)
    with torch.no_grad():
        search = _Search(x, y, cost, options)
        spans = search.best(most, math.inf if threshold is None else float(threshold))

    device = y.values.device
    starts, stops = torch.tensor(spans, dtype=torch.int64).view(-1, 2).T
    if not spans:
        return Matches(y.values.new_empty(0), starts.to(device), stops.to(device))
    places = (starts[:, None] + torch.arange(int((stops - starts).max()))).clamp_max(
        stops[:, None] - 1
    )
    stretches = Batch(y.values[places.to(device)], (stops - starts).to(device))
    values = Problem.of_series(x, stretches, cost, options).rounded_value()
    order = values.argsort(stable=True)
    order = order if threshold is None else order[values[order] <= threshold]
    return Matches(values[order], starts.to(device)[order], stops.to(device)[order])


def _default_penalty(x: Batch, cost: Cost) -> float:
    sample = x.select(slice(None, None, -(-len(x.values) // _STEPS_SAMPLED)))
    sample = sample if callable(cost) else sample.near_kernels()
    return _PENALTY_OVER_COST * abs(float(cost_table(sample, sample, cost).detach().mean()))


class _Search:
    """One sweep gives the value of the best match that ends at each step. The rest is local."""

    def __init__(self, x: Batch, y: Batch, cost: Cost, options: PathOptions) -> None:
        options = options._replace(subsequence=True)
        if callable(cost):
            self.problem = Problem.with_table(x, y, cost, options)
        else:
            self.problem = Problem.of_sweep(x, y, cost, options)
        self.rule, self.reach = self.problem.grid.rule, 2 * len(x.values)
        self.ends = self._end_values(0, len(y.values))
        # A search of all the values for each match could take longer than the sweep.
        self.least = np.minimum.reduceat(self.ends, np.arange(0, len(self.ends), _BLOCK))

    def best(self, most: int, threshold: float) -> list[tuple[int, int]]:
        """The `(start, stop)` of the best matches."""
        found: list[tuple[int, int]] = []
        edges = [0, len(self.ends)]  # of the stretches that are still free, two for each
        while len(found) < most:
            block = int(self.least.argmin()) * _BLOCK
            stop = block + int(self.ends[block : block + _BLOCK].argmin()) + 1
            if not self.ends[stop - 1] <= min(threshold, sys.float_info.max):
                break
            place = bisect.bisect_left(edges, stop)
            start = self._start(edges[place - 1], stop)
            self._take(start, stop, edges[place])
            edges[place:place] = start, stop
            found.append((start, stop))
        return found

    def _stretch(self, start: int, stop: int, rule: Rule) -> tuple[Tensor, Tensor | None, Grid]:
        x, y, grid = self.problem[:3]
        grid = grid._replace(rule=rule)
        return (x[:, start:stop], None, grid) if y is None else (x, y[start:stop], grid)

    def _end_values(self, start: int, stop: int) -> np.ndarray:
        return operators.end_values(*self._stretch(start, stop, self.rule)).cpu().numpy()

    def _is_as_good(self, value: float, stop: int) -> bool:
        """Whether a match that ends before `stop` has lost nothing by a limit on its start."""
        known = self.ends[stop - 1]
        return value <= known + _ROUNDING * (abs(known) + self.rule.gamma)

    def _start(self, earliest: int, stop: int) -> int:
        """Where the best match that ends before `stop` begins."""
        rule, reach = self.rule._replace(open_end=False), self.reach
        while (first := max(stop - reach, earliest)) > earliest:
            if self._is_as_good(float(operators.value(*self._stretch(first, stop, rule))), stop):
                break
            reach *= 2
        return first + int(
            operators.path(*self._stretch(first, stop, rule._replace(gamma=0.0)))[0, 0]
        )

    def _take(self, start: int, stop: int, latest: int) -> None:
        """Give up a stretch, and sweep again what follows, as far as matches began in or before it.

        Best paths do not cross, so once one of them is unchanged all the later ones are too.
        """
        self.ends[start:stop], reach, last = math.inf, self.reach, stop
        while last < latest:
            last, reach = min(stop + reach, latest), 2 * reach
            anew = self._end_values(stop, last)
            settled = self._is_as_good(anew[-1], last)
            self.ends[stop:last] = anew
            if settled:
                break
        for block in range(start // _BLOCK, -(-last // _BLOCK)):
            self.least[block] = self.ends[block * _BLOCK : (block + 1) * _BLOCK].min()
