"""Inputs for the Triton kernels, and checks of each sweep against the float64 reference."""

import math
from dataclasses import dataclass, replace

import torch

from softdtw.kernels import Grid, Metric, cuda
from tests.support import reference

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
NAMES = {Metric.SQEUCLIDEAN: "sqeuclidean", Metric.EUCLIDEAN: "euclidean", Metric.L1: "l1"}


@dataclass
class Case:
    """Pairs in a `[1, len(lengths)]` batch. Whatever the sweeps must not read holds NaN."""

    lengths: list[tuple[int, int]]
    gamma: float = 0.3
    penalty: float = 0.0
    radius: int | None = None
    subsequence: bool = False
    dtype: torch.dtype = torch.float32
    features: int = 2
    metric: Metric = Metric.SQEUCLIDEAN

    @property
    def size(self):
        return tuple(map(max, zip(*self.lengths, strict=True)))

    @property
    def tolerance(self):
        return 2e-5 if self.dtype == torch.float32 else 1e-11

    def kept(self):
        kept = torch.zeros(1, len(self.lengths), *self.size, dtype=torch.bool)
        for k, (n, m) in enumerate(self.lengths):
            banded = self.radius is not None
            kept[0, k, :n, :m] = reference.sakoe_chiba_mask(n, m, self.radius) if banded else True
        return kept

    def grid(self):
        x_lengths, y_lengths = torch.tensor(self.lengths, device=DEVICE).T.contiguous()[:, None]
        ragged = len(set(self.lengths)) > 1
        band, width = None, self.size[1]
        if self.radius is not None:
            kept = self.kept().int()
            start, widths = kept.argmax(-1), kept.sum(-1)
            band = torch.stack([start, start + widths], -1).int()
            band[widths == 0] = -12345
            band, width = band.to(DEVICE), int(widths.max())
        penalty = torch.full((1, 1), self.penalty, dtype=self.dtype, device=DEVICE)
        return Grid(
            self.gamma,
            self.subsequence,
            penalty if self.penalty else None,
            x_lengths if ragged else None,
            y_lengths if ragged else None,
            band,
            width,
        )

    def cost(self):
        kept = self.kept()
        return torch.rand(kept.shape, dtype=self.dtype).where(kept, math.nan)

    def series(self):
        both = [
            torch.randn(1, len(self.lengths), n, self.features).to(self.dtype) for n in self.size
        ]
        for k, lengths in enumerate(self.lengths):
            for series, length in zip(both, lengths, strict=True):
                series[0, k, length:] = math.nan
        return both

    def expected(self, cost):
        """`(value, alignment, warps)` of padded costs."""
        values, alignments, warps = [], torch.zeros(cost.shape, dtype=torch.float64), []
        penalty = torch.tensor(self.penalty, dtype=self.dtype).item()
        for k, (n, m) in enumerate(self.lengths):
            value, alignment = reference.value_and_alignment(
                cost[0, k, :n, :m], self.gamma, penalty, self.radius, self.subsequence
            )
            values.append(value)
            alignments[0, k, :n, :m] = alignment
            warps.append(self._warps(cost[0, k, :n, :m], alignment, penalty))
        return torch.stack(values)[None], alignments, torch.tensor([warps], dtype=torch.float64)

    def _warps(self, cost, alignment, penalty):
        if not alignment.any():
            return 0.0
        if self.gamma == 0 or not self.subsequence:
            # A path of c cells over n rows and m columns has 2c - n - m steps that warp.
            columns = int(alignment.any(0).sum()) if self.subsequence else cost.shape[1]
            return 2 * alignment.sum().item() - len(cost) - columns

        def value(step):
            options = self.gamma, penalty + step * 1e-3, self.radius, True
            return reference.value_and_alignment(cost, *options)[0].item()

        return (8 * (value(1) - value(-1)) - (value(2) - value(-2))) / 12e-3

    def expected_for_series(self, x, y):
        """`(value, grad_x, grad_y, warps, alignment)` of padded series."""
        x, y = (each.double().nan_to_num().requires_grad_() for each in (x, y))
        cost = reference.cost_table(x, y, NAMES[self.metric])
        value, alignment, warps = self.expected(cost.detach())
        return value, *torch.autograd.grad(cost, (x, y), alignment), warps, alignment


def on_device(*tensors):
    return [each.to(DEVICE) for each in tensors]


def assert_near(found, expected, tolerance):
    """Each result is near its expected one, measured by that one's largest entry."""
    for actual, wanted in zip(found, expected, strict=True):
        size = wanted.nan_to_num(0, 0, 0).abs().max().clamp_min(1).item()
        torch.testing.assert_close(
            actual.cpu().double(), wanted, rtol=0, atol=tolerance * size, equal_nan=True
        )


def check_cost_gradient(case, cost=None):
    cost = case.cost() if cost is None else cost
    found, expected = cuda.cost_gradient(cost.to(DEVICE), case.grid()), case.expected(cost)
    assert_near(found[:2], expected[:2], case.tolerance)
    assert_near(found[2:], expected[2:], max(case.tolerance, 1e-8))
    assert not found[1].cpu()[~cost.isfinite() | expected[0].isinf()[..., None, None]].any()


def check_series_value(case):
    x, y = case.series()
    found = cuda.series_value(*on_device(x, y), case.metric, case.grid())
    assert_near([found], case.expected_for_series(x, y)[:1], case.tolerance)


def check_series_gradient(case):
    x, y = case.series()
    found = cuda.series_gradient(*on_device(x, y), case.metric, case.grid())
    expected = case.expected_for_series(x, y)
    assert_near(found[:3], expected[:3], case.tolerance)
    assert_near(found[3:], expected[3:4], max(case.tolerance, 1e-8))
    assert not found[1].cpu()[x.isnan()].any()
    assert not found[2].cpu()[y.isnan()].any()


def check_series_path(case, series=None):
    x, y = series or case.series()
    spans = cuda.series_path(*on_device(x, y), case.metric, case.grid())
    path = case.expected_for_series(x, y)[4].int()
    start = path.argmax(-1)
    assert torch.equal(spans.cpu(), torch.stack([start, start + path.sum(-1)], -1).int())


def _central_difference(case, results, points, tangents, penalty_tangent):
    def at(step):
        penalty = torch.tensor(case.penalty, dtype=case.dtype).item() + step * penalty_tangent
        moved = [a.double() + step * b.double() for a, b in zip(points, tangents, strict=True)]
        return results(replace(case, penalty=penalty, dtype=torch.float64), *moved)

    return [(after - before) / 2e-6 for after, before in zip(at(1e-6), at(-1e-6), strict=True)]


def check_cost_hessian_product(case):
    cost, tangent, penalty_tangent = case.cost(), case.cost() - 0.5, torch.tensor([[0.25]])
    inputs = on_device(cost, tangent, penalty_tangent.to(case.dtype))
    found = cuda.cost_hessian_product(*inputs, case.grid())
    expected = _central_difference(
        case, lambda case, cost: case.expected(cost)[1:], [cost], [tangent], 0.25
    )
    assert_near(found[:1], expected[:1], max(case.tolerance, 1e-7))
    assert_near(found[1:], expected[1:], 1e-4)


def check_series_hessian_product(case):
    series, tangents, penalty_tangent = case.series(), case.series(), torch.tensor([[0.25]])
    inputs = on_device(*series, *tangents, penalty_tangent.to(case.dtype))
    found = cuda.series_hessian_product(*inputs, case.metric, case.grid())
    expected = _central_difference(
        case, lambda case, x, y: case.expected_for_series(x, y)[1:4], series, tangents, 0.25
    )
    assert_near(found[:2], expected[:2], max(5 * case.tolerance, 1e-7))
    assert_near(found[2:], expected[2:], 1e-4)
