import itertools
import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence

import softdtw
from softdtw import sinkhorn_divergence, sinkhorn_divergence_from_cost
from softdtw.sets import transport
from softdtw.sets.sinkhorn import entropic_transport
from tests.support import reference


def costs_of(x, y):
    return [reference.cost_table(a, b) for a, b in ((x, y), (x, x), (y, y))]


def plain_transport(cost, epsilon):
    """The primal objective, after many plain scalings."""
    kernel = (-cost / epsilon).exp()
    for _ in range(300):
        kernel = kernel / kernel.sum(0) / cost.shape[1]
        kernel = kernel / kernel.sum(1, keepdim=True) / cost.shape[0]
    return (kernel * (cost + epsilon * (kernel * cost.numel()).log())).sum()


@pytest.mark.parametrize(("p", "q"), [(5, 3), (3, 5), (1, 4), (1, 1)])
def test_equals_plain_scaling_on_any_costs(p, q, device):
    costs = [torch.rand(shape).double() - 0.3 for shape in ((p, q), (p, p), (q, q))]
    across, within_x, within_y = (plain_transport(each, 0.2) for each in costs)
    found = sinkhorn_divergence_from_cost(*(each.to(device) for each in costs), 0.2)
    torch.testing.assert_close(found.cpu(), across - (within_x + within_y) / 2)


def test_tends_to_the_best_matching_and_to_the_mean_discrepancy():
    costs = costs_of(*torch.randn(2, 5, 2))
    matching = min(costs[0][range(5), order].mean() for order in itertools.permutations(range(5)))
    means = costs[0].mean() - (costs[1].mean() + costs[2].mean()) / 2
    for epsilon, expected in ((1e-5, matching), (1e6, means)):
        assert abs(sinkhorn_divergence_from_cost(*costs, epsilon) - expected) < 1e-4


@settings(max_examples=20)
@given(p=st.integers(1, 30), q=st.integers(1, 30), power=st.integers(-2, 5), same=st.booleans())
def test_the_plan_has_both_marginals_and_no_duality_gap(p, q, power, same):
    x = torch.randn(p, 2) ** 3
    cost = 10.0**power * reference.cost_table(x, x if same else torch.randn(q, 2).round())
    value, plan = entropic_transport(cost, 1e-7)
    for axis in (0, 1):
        assert (plan.sum(axis) - 1 / plan.shape[1 - axis]).abs().sum() <= 1e-7
    primal = (plan * cost + plan.xlogy(plan * plan.numel())).sum()
    assert abs(primal - value) <= 1e-6 * (1 + cost.max())


def test_failure_to_converge_is_an_error():
    with pytest.raises(RuntimeError, match="larger epsilon"):
        sinkhorn_divergence_from_cost(*costs_of(torch.randn(7, 1), torch.randn(5, 1)), 1e-15)


@pytest.mark.parametrize("epsilon", [None, 0.3])
def test_gradient_is_exact_and_has_no_silent_second(epsilon):
    xs, ys = (torch.randn(count, 4, 2).double().requires_grad_() for count in (4, 3))
    measure = partial(sinkhorn_divergence, epsilon=epsilon)
    assert torch.autograd.gradcheck(measure, (xs, ys), fast_mode=True)
    (gradient,) = torch.autograd.grad(measure(xs, ys), xs, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.square().sum().backward()


def test_default_epsilon_follows_the_costs():
    costs = [each.float() for each in costs_of(torch.randn(6, 2), torch.randn(5, 2))]
    expected = sinkhorn_divergence_from_cost(*costs)
    for factor in (1e-12, 1e12):
        found = sinkhorn_divergence_from_cost(*(factor * (each - 3) for each in costs))
        torch.testing.assert_close(found / factor, expected)


def test_equal_sets_are_at_zero_in_any_order():
    xs = torch.randn(6, 8, 2).double().requires_grad_()
    loss = softdtw.nn.SinkhornLoss(gamma=0.1)(xs, xs.detach().flip(0))
    assert loss.abs() < 1e-9 and torch.autograd.grad(loss, xs)[0].abs().max() < 1e-7


def test_padding_is_ignored_and_nan_is_not():
    xs, ys = [torch.randn(n, 2) for n in (1, 5, 3)], torch.randn(4, 6, 2)
    padded = pad_sequence(xs, True, math.nan).requires_grad_()
    found = sinkhorn_divergence(padded, ys, softdtw.dtw, x_lengths=[1, 5, 3])
    torch.testing.assert_close(found, sinkhorn_divergence(xs, ys, softdtw.dtw))
    assert not torch.autograd.grad(found, padded)[0][0, 1:].any()
    assert sinkhorn_divergence(padded, ys).isnan()


def test_sets_in_different_spaces_keep_their_own_distance():
    xs, ys = torch.randn(3, 6, 2).double(), torch.randn(4, 5, 3).double()
    loss = partial(softdtw.nn.SinkhornLoss, softdtw.gromov_dtw, 0.5)
    found = loss(distance=("precomputed", "sqeuclidean"))(reference.cost_table(xs, xs), ys)
    costs = [softdtw.gromov_dtw(a[:, None], b) for a, b in ((xs, ys), (xs, xs), (ys, ys))]
    torch.testing.assert_close(found, loss().from_cost(*costs))


def test_bad_arguments_are_named():
    xs = torch.randn(3, 4, 1)
    with pytest.raises(ValueError, match="epsilon"):
        sinkhorn_divergence(xs, xs, epsilon=0)
    with pytest.raises(ValueError, match="not empty"):
        sinkhorn_divergence(xs[:0], xs)
    with pytest.raises(ValueError, match=r"\[p, q\], \[p, p\]"):
        sinkhorn_divergence_from_cost(torch.ones(3, 2), torch.ones(2, 2), torch.ones(3, 3))
    with pytest.raises(ValueError, match="ambiguous"):
        softdtw.nn.SinkhornLoss()(xs[..., 0], xs)


@pytest.mark.parametrize("walks", [False, True])
def test_the_loss_takes_few_device_operations_and_waits(device_log, walks):
    xs, ys = torch.randn(2, 32, 64, 3).cumsum(2) if walks else torch.randn(2, 32, 64, 3)
    xs, ys = xs.cuda().requires_grad_(), ys.cuda()
    device_log.clear()
    softdtw.nn.SinkhornLoss()(xs, ys).backward()
    assert device_log.count("launch") + device_log.count("upload") <= 200
    assert device_log.count("sync") <= 6


def test_large_sets_stay_on_the_device_and_agree_with_the_host(device, monkeypatch):
    costs = [each.to(device).requires_grad_() for each in costs_of(*torch.randn(2, 6, 2))]

    def value_and_gradients():
        value = sinkhorn_divergence_from_cost(*costs)
        return [each.cpu() for each in (value, *torch.autograd.grad(value, costs))]

    expected = value_and_gradients()
    monkeypatch.setattr(transport, "_MOST_SERIES_FOR_THE_HOST", 0)
    torch.testing.assert_close(value_and_gradients(), expected)
