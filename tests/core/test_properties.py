"""Random shapes, lengths, bands, types, strides and scales against the float64 reference.

`--hypothesis-profile long` runs many more.
"""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import softdtw
from softdtw import Steps
from softdtw.core.options import column_ranges
from tests.support import reference
from tests.test_functional import COSTS, value_and_gradients

EXAMPLES = settings().max_examples


@st.composite
def problems(draw, longest, most_pairs):
    torch.manual_seed(draw(st.integers(0, 2**31)))
    pairs, features = draw(st.integers(1, most_pairs)), draw(st.sampled_from([1, 2, 3, 7]))
    dtype = draw(st.sampled_from([torch.float32, torch.float64]))
    scale = draw(st.sampled_from([1.0, 1e-3, 1e3]))
    cost = draw(st.sampled_from(COSTS if features > 1 else COSTS[:3]))
    unit = {"sqeuclidean": scale**2, "cosine": 1.0}.get(cost, scale)
    sides, lengths = [], []
    for _ in "xy":
        steps = draw(st.integers(1, longest))
        series = torch.randn(features, steps, pairs, dtype=dtype).permute(2, 1, 0) * scale
        sides.append(series.contiguous() if draw(st.booleans()) else series)
        lengths.append(torch.randint(draw(st.integers(1, steps)), steps + 1, (pairs,)))
        sides[-1][torch.arange(steps) >= lengths[-1][:, None]] = math.nan
    band = draw(st.sampled_from([None, 0, 3, torch.randint(9, (pairs,)), softdtw.Itakura(1.5)]))
    # In float32 a near-tie can give another hard path than in float64.
    gammas = [0.03, 1.0, 30.0] + [0.0] * (dtype == torch.float64 and cost == "sqeuclidean")
    options = {
        "cost": cost,
        "gamma": draw(st.sampled_from(gammas)) * unit,
        "warp_penalty": draw(st.sampled_from([0.0, 0.5])) * unit,
        "subsequence": band is None and draw(st.sampled_from([False, True, "prefix", "suffix"])),
    }
    # Each dtype and each derivative compiles the weighted rule anew, so only float64 has it.
    rules = [None, Steps((0, 0.2 * unit, 0.7 * unit))]
    if dtype == torch.float64:
        rules += [Steps((0.3 * unit, 0, 0.1 * unit), (2, 0.5, 1))]
    options |= {
        "steps": draw(st.sampled_from(rules)),
    }
    return *sides, *lengths, band, options


def band_mask(band, n, m):
    if not isinstance(band, softdtw.Itakura):
        return reference.sakoe_chiba_mask(n, m, int(band))
    u, v = torch.arange(n)[:, None] * (m - 1.0), torch.arange(m) * (n - 1.0)
    inside = torch.ones(n, m, dtype=torch.bool)
    for a, b in (u, v), (u.flip(0), v.flip(0)):
        inside &= (a <= band.max_slope * b) & (b <= band.max_slope * a)
    return inside | reference.sakoe_chiba_mask(n, m, 0)


def check(problem, device, from_cost):
    x, y, x_lengths, y_lengths, band, options = problem
    shared = {"x_lengths": x_lengths, "y_lengths": y_lengths, "band": band, **options}
    if from_cost:
        table = reference.cost_table(x, y, shared.pop("cost")).to(x.dtype)
        found = value_and_gradients(softdtw.soft_dtw_from_cost, table.to(device), **shared)
    else:
        found = value_and_gradients(softdtw.soft_dtw, x.to(device), y.to(device), **shared)
    tolerance = 1e-4 if x.dtype == torch.float32 else 1e-10
    for k, (n, m) in enumerate(zip(x_lengths.tolist(), y_lengths.tolist(), strict=True)):
        own = band[k] if isinstance(band, torch.Tensor) else band
        alone = {**options, "band": None if band is None else band_mask(own, n, m)}
        if from_cost:
            del alone["cost"]
            value, *grads = reference.value_and_alignment(table[k, :n, :m], **alone)
        else:
            value, *grads = reference.value_and_gradients(x[k, :n], y[k, :m], **alone)
        assert abs(found[0][k].item() - value) <= tolerance * (abs(value) + options["gamma"])
        for ours, expected in zip(found[1:], grads, strict=True):
            padded = torch.zeros(ours.shape[1:], dtype=torch.float64)
            padded[: expected.shape[0], : expected.shape[1]] = expected
            error = (ours[k].cpu() - padded).norm()
            # Terms of +1 and -1 can cancel along a path, and leave only their rounding.
            rounding = max(4, math.sqrt(n + m)) * torch.finfo(x.dtype).eps
            rounding *= options["cost"] in ("euclidean", "l1")
            assert error <= tolerance * padded.norm() + rounding
            assert not ours[k, expected.shape[0] :].any()


@settings(max_examples=max(EXAMPLES // 6, 1))
@given(problems(longest=9, most_pairs=3), st.booleans())
def test_small_problems(backend, problem, from_cost):
    check(problem, backend, from_cost)


@settings(max_examples=2 * EXAMPLES)
@given(problems(longest=70, most_pairs=70), st.booleans())
def test_many_pairs(device, problem, from_cost):
    check(problem, device, from_cost)


@given(problems(longest=700, most_pairs=3), st.booleans())
def test_long_pairs(device, problem, from_cost):
    check(problem, device, from_cost)


@given(problems(longest=400, most_pairs=4))
def test_hessian_products_are_differences_of_gradients(device, problem):
    x, y, x_lengths, y_lengths, band, options = problem
    x, y = x.double().to(device).requires_grad_(), y.double().to(device)
    options |= {"x_lengths": x_lengths, "y_lengths": y_lengths, "band": band}
    gaps = (x[:, :, None] - y[:, None]).detach().abs().nan_to_num(math.inf)
    step = min(1e-6 * x.nan_to_num().abs().max().item(), gaps.min().item() / 10)  # cross no kink
    direction = torch.randn_like(x)
    (gradient,) = torch.autograd.grad(softdtw.soft_dtw(x, y, **options).sum(), x, create_graph=True)
    (product,) = torch.autograd.grad(gradient, x, direction)
    ahead, behind = (
        value_and_gradients(softdtw.soft_dtw, x + sign * step * direction, y, **options)[1]
        for sign in (1, -1)
    )
    error = (2 * step * product - (ahead - behind)).norm()
    assert error <= 1e-4 * (ahead - behind).norm() + 1e-12 * gradient.norm()


@settings(max_examples=8 * EXAMPLES)
@given(
    st.integers(1, 60),
    st.integers(1, 60),
    st.integers(0, 70) | st.sampled_from([1.0, 1.5, 2.0, 7.0]).map(softdtw.Itakura),
)
def test_bands_follow_their_definitions_and_leave_a_path(n, m, band):
    start, stop = torch.from_numpy(column_ranges(band, n, m)).T
    kept = (start[:, None] <= torch.arange(m)) & (torch.arange(m) < stop[:, None])
    assert_close(kept, band_mask(band, n, m))
    assert softdtw.dtw(torch.zeros(n), torch.zeros(m), band=band) == 0


@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_a_pair_does_not_depend_on_its_batch(device, gamma):
    x, y = torch.randn(2, 70, 40, 2, device=device)
    together = softdtw.soft_dtw(x, y, gamma=gamma)
    assert together[-1] == softdtw.soft_dtw(x[-1], y[-1], gamma=gamma)
