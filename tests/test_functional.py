"""Values, gradients and paths against enumeration and the float64 recursion."""

import math

import pytest
import torch
from torch.testing import assert_close

import softdtw
from tests.support import reference

COSTS = ["sqeuclidean", "euclidean", "l1", "cosine"]


def value_and_gradients(function, *inputs, **options):
    inputs = [each.detach().requires_grad_() for each in inputs]
    value = function(*inputs, **options)
    return value, *torch.autograd.grad(value.sum(), inputs)


@pytest.mark.parametrize("gamma", [0.0, 0.7])
@pytest.mark.parametrize(("penalty", "subsequence"), [(0.0, False), (0.4, False), (0.4, True)])
def test_equals_the_soft_minimum_over_every_path(backend, gamma, penalty, subsequence):
    cost = torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
    expected = reference.enumerated(cost, gamma, penalty, subsequence)
    options = {"gamma": gamma, "warp_penalty": penalty, "subsequence": subsequence}
    value, grad = value_and_gradients(softdtw.soft_dtw_from_cost, cost.to(backend), **options)
    assert_close(value.cpu(), expected, rtol=1e-13, atol=1e-13)
    assert_close(grad.cpu(), torch.autograd.grad(expected, cost)[0], rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("cost", COSTS)
def test_each_cost_with_lengths_band_and_penalty(backend, cost):
    x, y = torch.randn(2, 7, 5), torch.randn(2, 6, 5)
    options = {"cost": cost, "gamma": 0.5, "band": 1, "warp_penalty": 0.2}
    lengths = {"x_lengths": [7, 4], "y_lengths": [3, 6]}
    found = value_and_gradients(
        softdtw.soft_dtw, x.to(backend), y.to(backend), **options, **lengths
    )
    for k, (n, m) in enumerate(zip(*lengths.values(), strict=True)):
        expected = reference.value_and_gradients(x[k, :n], y[k, :m], **options)
        for ours, theirs in zip(
            (found[0][k], found[1][k, :n], found[2][k, :m]), expected, strict=True
        ):
            assert reference.relative_error(ours, theirs) < 1e-5


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("features", [2, 9])
def test_the_table_the_callable_and_the_fused_cost_agree(device, cost, features):
    x, y = (
        torch.randn(3, 1, 12, features, device=device),
        torch.randn(2, 9, features, device=device),
    )
    table = reference.cost_table(x, y, cost).float()
    assert_close(softdtw.alignment(x, y, cost=cost), softdtw.alignment_from_cost(table))
    called = value_and_gradients(
        softdtw.soft_dtw, x, y, cost=lambda a, b: reference.cost_table(a, b, cost)
    )
    assert_close(called, value_and_gradients(softdtw.soft_dtw, x, y, cost=cost))


def test_zero_costs_count_the_delannoy_paths(backend):
    value = softdtw.soft_dtw_from_cost(torch.zeros(7, 7, device=backend))
    assert math.exp(-value) == pytest.approx(8989, rel=1e-5)


def test_subsequence_is_the_soft_minimum_over_windows(device):
    x, y = torch.randn(4, 2, device=device), torch.randn(9, 2, device=device)
    windows = softdtw.soft_dtw(x, [y[a:b] for a in range(9) for b in range(a + 1, 10)])
    assert_close(softdtw.soft_dtw(x, y, subsequence=True), -torch.logsumexp(-windows, 0))


def test_subsequence_finds_a_slowed_query_in_a_recording(device):
    query, recording = torch.randn(30, 3, device=device), torch.randn(5000, 3, device=device)
    recording[3000:3060] = query.repeat_interleave(2, 0)
    path = softdtw.warping_path(query, recording, subsequence=True)
    assert path[[0, -1]].tolist() == [[0, 3001], [29, 3058]]
    assert softdtw.dtw(query, recording, subsequence=True) == 0


@pytest.mark.parametrize("options", [{}, {"band": 1}, {"warp_penalty": 1.0}, {"subsequence": True}])
def test_paths_break_ties_as_documented(backend, options):
    x, y = torch.randint(2, (2, 6, 1)).float(), torch.randint(2, (2, 8, 1)).float()
    paths = softdtw.warping_path(x.to(backend), y.to(backend), x_lengths=[6, 4], **options)
    for path, a, b in zip(paths, (x[0], x[1, :4]), y, strict=True):
        _, cells = reference.value_and_alignment(reference.cost_table(a, b), 0, **options)
        assert path.tolist() == cells.nonzero().tolist()


def test_paths_of_a_broadcast_batch_and_of_a_callable(device):
    x, y = torch.randn(2, 1, 6, 2, device=device), torch.randn(3, 9, 2, device=device)
    paths = softdtw.warping_path(x, y)
    assert_close(paths, softdtw.warping_path(x, y, cost=reference.cost_table))
    assert_close(paths[1][2], softdtw.warping_path(x[1, 0], y[2]))


@pytest.mark.parametrize("kind", ["soft", "sharp", "mean"])
@pytest.mark.parametrize("m", [3, 4])
def test_divergences_follow_their_definitions(device, kind, m):
    def f(a, b):
        table = reference.cost_table(a, b)
        totals = torch.stack(
            [sum(table[c] for c in path) for path in reference.paths(*table.shape)]
        )
        if kind == "soft":
            return -0.5 * torch.logsumexp(-totals / 0.5, 0)
        return totals.mean() if kind == "mean" else totals @ torch.softmax(-totals / 0.5, 0)

    x, y = torch.randn(4, 2, dtype=torch.float64), torch.randn(m, 2, dtype=torch.float64)
    expected = value_and_gradients(lambda a, b: f(a, b) - f(a, a) / 2 - f(b, b) / 2, x, y)
    found = value_and_gradients(
        softdtw.soft_dtw_divergence, x.to(device), y.to(device), kind=kind, gamma=0.5
    )
    assert_close(found, expected, check_device=False)


HARD_INPUTS = {
    "walks, 2000 steps, γ 0.001": (lambda: torch.randn(2, 2000, 2).cumsum(1), 0.001),
    "walks, 1000 steps, γ 0.01": (lambda: torch.randn(2, 1000, 3).cumsum(1), 0.01),
    "noise, 2000 steps, γ 0.001": (lambda: torch.randn(2, 2000, 3), 0.001),
    "noise, 2000 steps, γ 10": (lambda: torch.randn(2, 2000, 2), 10.0),
    "80 features, γ 0.05": (lambda: torch.randn(2, 400, 80), 0.05),
    "offset by 1e4": (lambda: torch.randn(2, 200, 6) + 1e4, 0.1),
}


@pytest.mark.parametrize("name", HARD_INPUTS)
@pytest.mark.parametrize("cost", ["sqeuclidean", "cosine"])
def test_float32_is_within_1e_4_of_float64(device, name, cost):
    make, gamma = HARD_INPUTS[name]
    x, y = make()
    found = value_and_gradients(
        softdtw.soft_dtw, x.to(device), y.to(device), gamma=gamma, cost=cost
    )
    expected = reference.value_and_gradients(x, y, cost, gamma=gamma)
    assert max(map(reference.relative_error, found, expected)) < 1e-4


@pytest.mark.parametrize("kind", ["soft", "sharp", "mean"])
def test_a_small_divergence_of_large_terms_keeps_its_gradient(device, kind):
    x, y = (torch.randn(1000, 2).cumsum(0) + 0.01 * torch.randn(2, 1000, 2) + 100).to(device)
    options = {"kind": kind, "gamma": 0.1}
    found = value_and_gradients(softdtw.soft_dtw_divergence, x, y, **options)
    expected = value_and_gradients(softdtw.soft_dtw_divergence, x.double(), y.double(), **options)
    assert reference.relative_error(found[1], expected[1].cpu()) < 1e-4
