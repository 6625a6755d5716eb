"""On the CPU, the alignment's derivative sweeps only the cells that paths reach."""

import math
from functools import partial
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import softdtw
from softdtw.core import autograd
from softdtw.kernels.cpu.reach import reach_of
from tests.core.test_properties import problems
from tests.support import reference
from tests.test_functional import value_and_gradients


def gradients(function, inputs, weights, fewest_steps):
    """For each of a stack of `weights`."""
    inputs = [each.detach().requires_grad_() for each in inputs]
    with mock.patch.object(autograd, "_FEWEST_STEPS_TO_SKIP", fewest_steps):
        alignment = function(*inputs)
    return torch.vmap(partial(torch.autograd.grad, alignment, inputs))(weights)


@given(problems(longest=260, most_pairs=5), st.booleans())
def test_skipping_changes_no_gradient(problem, from_cost):
    x, y, x_lengths, y_lengths, band, options = problem
    options |= {"x_lengths": x_lengths, "y_lengths": y_lengths, "band": band}
    inputs, loss, function = (x, y), softdtw.soft_dtw, softdtw.alignment
    if from_cost:
        inputs = (reference.cost_table(x, y, options.pop("cost")).to(x.dtype),)
        loss, function = softdtw.soft_dtw_from_cost, softdtw.alignment_from_cost
    weights = torch.rand(1, len(x), x.shape[1], y.shape[1], dtype=x.dtype)
    found, expected = (
        gradients(partial(function, **options), inputs, weights, each) for each in (1, math.inf)
    )
    units = value_and_gradients(loss, *inputs, **options)[1:]
    for ours, whole, unit in zip(found, expected, units, strict=True):
        # Where one path is certain, the gradient is 0 but for probabilities that count as 0.
        floor = 1e-9 * unit.norm() / (options["gamma"] or math.inf)
        tolerance = 2e-4 if x.dtype == torch.float32 else 1e-10
        assert (ours - whole).norm() <= tolerance * whole.norm() + floor


def test_the_gradient_is_a_difference_of_alignments():
    x, y, direction = torch.randn(3, 2, 200, 2, dtype=torch.float64).cumsum(2) / 5
    weights, step = torch.rand(2, 200, 200, dtype=torch.float64), 1e-6
    alignment = softdtw.alignment(x.requires_grad_(), y)
    assert alignment.grad_fn.setting.grid.reach.diff().float().mean() < 100
    (gradient,) = torch.autograd.grad(alignment, x, weights)
    ahead, behind = (softdtw.alignment(x + sign * step * direction, y) for sign in (1, -1))
    expected = ((ahead - behind) * weights).sum() / (2 * step)
    assert_close((gradient * direction).sum(), expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("spoiler", [math.inf, math.nan])
def test_a_pair_without_a_finite_value_is_swept_whole(spoiler):
    cost, weights = 9 * torch.rand(2, 40, 50), torch.rand(3, 2, 40, 50)
    cost[0, 20] = spoiler
    found, expected = (
        gradients(softdtw.alignment_from_cost, [cost], weights, each) for each in (1, math.inf)
    )
    assert_close(found, expected, equal_nan=True)


def test_the_reach_goes_round_the_cells_that_are_not_zero():
    rows = [[1, 1, 0, 0, 0], [0, 1, 0, 1, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]]
    assert reach_of(torch.tensor(rows).float()).tolist() == [[0, 2], [1, 4], [3, 4], [0, 5]]
