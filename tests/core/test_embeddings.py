"""Series of many features, whose costs come from matrix products on a CPU."""

import math
import sys

import pytest
import torch
from torch.autograd import gradgradcheck
from torch.testing import assert_close

import softdtw
from benchmarks.memory import peak_megabytes
from softdtw.core import chunks
from tests.support import reference
from tests.test_functional import value_and_gradients

both_costs = pytest.mark.parametrize("cost", ["sqeuclidean", "cosine"])
INPUTS = {
    "noise": lambda x, y: (x, y),
    "an offset": lambda x, y: (x + 1e4, y + 1e4),
    "nearly equal": lambda x, y: (x, x[:, :11] + 1e-3 * y),
    "two far clusters": lambda x, y: [
        k + 1e3 * (torch.arange(k.shape[1]) > 5)[:, None] + 1e3 for k in (x, y)
    ],
}


@both_costs
@pytest.mark.parametrize("name", INPUTS)
def test_float32_keeps_its_accuracy(device, monkeypatch, cost, name):
    monkeypatch.setattr(chunks, "_CACHE_BYTES", 1)
    x, y = INPUTS[name](torch.randn(3, 12, 128), torch.randn(3, 11, 128))
    gamma = 0.05 * reference.cost_table(x, y, cost).amin(-1).mean().item()
    found = value_and_gradients(
        softdtw.soft_dtw, x.to(device), y.to(device), cost=cost, gamma=gamma
    )
    expected = reference.value_and_gradients(x[2], y[2], cost, gamma=gamma)
    errors = [reference.relative_error(a[2], b) for a, b in zip(found, expected, strict=True)]
    # Rounding a direction to float32 is a large part of a difference of a thousandth.
    assert max(errors) < (3e-4 if name == "nearly equal" else 1e-4)


@both_costs
@pytest.mark.parametrize("metric", [softdtw.dtw, softdtw.soft_dtw_divergence])
def test_all_pairs_of_a_ragged_set_equal_a_table_in_float64(device, cost, metric):
    xs, lengths = torch.randn(4, 9, 100, device=device), torch.tensor([9, 3, 7, 1])
    weights = torch.rand(4, 4, device=device)

    def matrix(xs, ys, cost):
        return weights * softdtw.pairwise(xs, ys, metric, cost=cost, x_lengths=lengths)

    found = value_and_gradients(matrix, xs, xs.flip(0), cost=cost)
    expected = value_and_gradients(
        matrix, xs, xs.flip(0), cost=lambda x, y: reference.cost_table(x, y, cost)
    )
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert not softdtw.pairwise(xs, metric=metric, cost=cost).diagonal().any()


@both_costs
def test_there_are_two_derivatives(cost):
    x, y = (
        torch.randn(*shape, 100, dtype=torch.float64, requires_grad=True)
        for shape in [(2, 1, 3), (2, 4)]
    )
    assert gradgradcheck(
        lambda a, b: softdtw.soft_dtw(a, b, cost=cost, gamma=9), (x, y), fast_mode=True
    )


@both_costs
def test_nan_stays_in_its_own_pairs(cost):
    xs, ys = torch.randn(2, 3, 6, 128)
    xs[0, 0, 0] = math.nan
    assert softdtw.pairwise(xs, ys, cost=cost).isnan().sum(1).tolist() == [3, 0, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="uses /proc")
@pytest.mark.parametrize(("shape", "cost"), [((64, 32, 768), "cosine"), ((150, 32, 64), "l1")])
def test_all_pairs_with_gradients_take_bounded_memory(shape, cost):
    xs, ys = torch.randn(2, *shape)
    value_and_gradients(softdtw.pairwise, xs[:2], ys[:2], cost=cost)
    # A gradient for each pair would take 800 and 370 MB, and twice that in the backward pass.
    assert peak_megabytes(lambda: value_and_gradients(softdtw.pairwise, xs, ys, cost=cost)) < 250
