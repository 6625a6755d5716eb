"""The kinds of input that users of other soft-DTW libraries have reported faults with."""

import math
import re

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close

import softdtw
from tests.support import reference
from tests.test_functional import COSTS, value_and_gradients

FUNCTIONS = [softdtw.soft_dtw, softdtw.soft_dtw_divergence, softdtw.dtw]


@pytest.mark.parametrize("band", [0, 2])
def test_a_band_between_unequal_lengths(backend, band):
    x, y = torch.randn(4, 15, 3, device=backend), torch.randn(4, 9, 3, device=backend)
    expected = [
        reference.value_and_gradients(a, b, band=band)[0] for a, b in zip(x, y, strict=True)
    ]
    assert_close(softdtw.soft_dtw(x, y, band=band).cpu(), torch.stack(expected).float())
    assert_close(softdtw.soft_dtw(y, x, band=band).cpu(), torch.stack(expected).float())


@pytest.mark.parametrize("function", FUNCTIONS)
def test_very_unequal_lengths_with_a_radius_each(device, function):
    xs, ys = ([torch.randn(n, 2, device=device) for n in (50, 500)] for _ in "xy")
    alone = [function(x, y, band=r) for x, y, r in zip(xs, ys, (5, 50), strict=True)]
    assert_close(function(xs, ys, band=torch.tensor([5, 50])), torch.stack(alone))


@pytest.mark.parametrize("cost", [*COSTS, lambda x, y: x.exp() @ y.square().log().mT])
@pytest.mark.parametrize("kind", ["soft", "sharp", "mean"])
def test_nan_padding_changes_nothing(device, cost, kind):
    x, y = torch.randn(2, 1, 9, 4, device=device)
    options = {"cost": cost, "kind": kind, "gamma": torch.tensor(2.0)}
    expected = value_and_gradients(softdtw.soft_dtw_divergence, x[:, :5], y[:, :7], **options)
    x[:, 5:] = y[:, 7:] = math.nan
    value, grad_x, grad_y = value_and_gradients(
        softdtw.soft_dtw_divergence, x, y, x_lengths=[5], y_lengths=[7], **options
    )
    assert_close((value, grad_x[:, :5], grad_y[:, :7]), expected)
    assert not grad_x[:, 5:].any() and not grad_y[:, 7:].any()


@pytest.mark.parametrize("lengths", [(7, 5, 2), (2, 7, 5)])
def test_packed_sequences_keep_the_callers_order(device, lengths):
    xs, y = [torch.randn(n, 2, device=device) for n in lengths], torch.randn(6, 2, device=device)
    packed = pack_sequence(xs, enforce_sorted=lengths[0] == 7)
    assert_close(softdtw.soft_dtw(packed, y), torch.stack([softdtw.soft_dtw(x, y) for x in xs]))


def test_divergence_of_unequal_lengths_with_band_and_lengths(device):
    x, y = (torch.randn(16, n, 1, dtype=torch.float64, device=device) for n in (99, 100))
    lengths = {
        "x_lengths": torch.randint(50, 100, (16,)),
        "y_lengths": torch.randint(50, 101, (16,)),
    }
    assert torch.autograd.gradcheck(
        lambda a, b: softdtw.soft_dtw_divergence(a, b, band=7, **lengths),
        (x.requires_grad_(), y.requires_grad_()),
        fast_mode=True,
    )


@pytest.mark.parametrize("cost", COSTS)
def test_the_loss_is_zero_and_flat_at_its_target(backend, cost):
    x = torch.randn(1, 6, 2, device=backend)
    value, *grads = value_and_gradients(softdtw.nn.SoftDTWLoss(cost=cost), x, x)
    assert value == 0
    assert max(each.abs().max() for each in grads) < 1e-6


@pytest.mark.parametrize("kind", ["soft", "sharp"])
@pytest.mark.parametrize("cost", ["euclidean", "cosine"])
@pytest.mark.parametrize("features", [2, 6])
def test_coinciding_points_and_zero_vectors(device, kind, cost, features):
    x = torch.randn(8, features, device=device)
    x[3] = 0
    found = value_and_gradients(softdtw.soft_dtw_divergence, x, x[:6], kind=kind, cost=cost)
    assert all(each.isfinite().all() and each.abs().max() < 100 for each in found)


def test_a_zero_vector_is_orthogonal_to_all_others():
    assert softdtw.dtw(torch.zeros(1, 3), torch.ones(1, 3), cost="cosine") == pytest.approx(1)


@pytest.mark.parametrize(("n", "m"), [(1025, 1025), (4097, 300), (1, 40), (40, 1), (1, 1)])
def test_lengths_around_the_usual_limits(device, n, m):
    x, y = torch.randn(n, 1, device=device), torch.randn(m, 1, device=device)
    found = value_and_gradients(softdtw.soft_dtw, x, y)
    assert max(map(reference.relative_error, found, reference.value_and_gradients(x, y))) < 1e-5


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_empty_batch(backend, function):
    x = torch.randn(0, 5, 2, device=backend)
    value, grad, _ = value_and_gradients(function, x, x, band=1, x_lengths=[])
    assert value.shape == (0,) and grad.shape == x.shape
    assert softdtw.alignment(x, x).shape == (0, 5, 5)
    assert softdtw.warping_path(x, x) == []
    assert function([], []).shape == (0,)


def test_a_large_penalty_at_a_small_gamma(device):
    x, y = torch.randn(200, 8, device=device), torch.randn(230, 8, device=device)
    options = {"gamma": 0.05, "warp_penalty": 256.0, "band": 50}
    found = value_and_gradients(softdtw.soft_dtw, x, y, **options)
    expected = reference.value_and_gradients(x, y, **options)
    assert max(map(reference.relative_error, found, expected)) < 1e-4


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("gamma", [1e-50, 1e-6, 1e-3, 1.0, 1e6])
def test_extreme_scales_stay_finite_and_near_dtw(device, gamma, scale):
    x, y = scale * torch.randn(2, 3, 50, 2, device=device)
    found = value_and_gradients(softdtw.soft_dtw, x, y, gamma=gamma)
    assert all(each.isfinite().all() for each in found)
    hard = softdtw.dtw(x, y)
    assert (found[0] <= hard * (1 + 1e-5)).all()
    assert (found[0] >= hard * (1 - 1e-5) - gamma * 100 * math.log(3)).all()


def test_each_pairs_gradient_has_its_own_weight(backend):
    x, y = torch.randn(2, 3, 5, 2, device=backend)
    weights = torch.tensor([2.0, 0.0, -1.0], device=backend)
    _, weighted, _ = value_and_gradients(lambda a, b: softdtw.soft_dtw(a, b) * weights, x, y)
    plain = torch.stack(
        [reference.value_and_gradients(*pair)[1] for pair in zip(x, y, strict=True)]
    )
    assert_close(weighted, plain.to(x) * weights[:, None, None])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_are_computed_in_float32(backend, dtype):
    x, y = torch.randn(2, 5, 2, device=backend).to(dtype)
    value, *grads = value_and_gradients(softdtw.soft_dtw, x, y)
    expected, *expected_grads = reference.value_and_gradients(x, y)
    assert_close(value.cpu(), expected.float())
    assert_close(grads, [each.to(x) for each in expected_grads])


def test_views_give_what_their_copies_give(backend):
    x = torch.randn(2, 12, 2, device=backend).permute(2, 1, 0)[:, ::2]
    y = torch.randn(1, 5, 1, device=backend).expand(2, 5, 2)
    expected = value_and_gradients(softdtw.soft_dtw, x.contiguous(), y.contiguous())
    assert_close(value_and_gradients(softdtw.soft_dtw, x, y), expected)


def test_batches_of_three_dimensions_broadcast(device):
    x, y = torch.randn(2, 1, 3, 6, 2, device=device), torch.randn(4, 1, 5, 2, device=device)
    lengths = torch.tensor([[5], [1], [3], [4]])
    found = value_and_gradients(softdtw.soft_dtw, x, y, y_lengths=lengths, band=1)

    def one_by_one(a, b):
        values = [
            softdtw.soft_dtw(a[i, 0, k], b[j, 0, : lengths[j]], band=1)
            for i, j, k in np.ndindex(2, 4, 3)
        ]
        return torch.stack(values).view(2, 4, 3)

    assert_close(found, value_and_gradients(one_by_one, x, y))


@pytest.mark.parametrize("options", [{}, {"gamma": 0}, {"band": 0}, {"subsequence": True}])
def test_nan_spoils_its_own_pair_only(backend, options):
    x, y = torch.randn(2, 3, 5, 1, device=backend)
    y[1, 2] = math.nan
    value, grad, _ = value_and_gradients(softdtw.soft_dtw, x, y, **options)
    assert value.isnan().tolist() == [False, True, False]
    assert grad[1].isnan().all() and grad[::2].isfinite().all()


@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_infinite_costs_forbid_cells(backend, gamma):
    cost = torch.rand(2, 5, 6, device=backend)
    cost[0, 1:3, 2] = cost[1, 2] = math.inf
    value, grad = value_and_gradients(softdtw.soft_dtw_from_cost, cost, gamma=gamma)
    expected = reference.value_and_alignment(cost[0], gamma)
    assert_close((value[0], grad[0]), tuple(each.to(cost) for each in expected))
    assert not grad[0, 1:3, 2].any()
    assert value[1] == math.inf and not grad[1].any()


def test_numpy_arrays_and_lists_of_every_kind():
    x, y = np.random.default_rng(0).integers(9, size=(2, 6))
    expected = softdtw.soft_dtw(torch.tensor(x).double(), torch.tensor(y).double())
    frozen = x.astype(">f8")[::-1].copy()[::-1]
    frozen.flags.writeable = False
    assert_close(softdtw.soft_dtw(frozen, y), expected)
    assert_close(softdtw.soft_dtw(x, y, gamma=np.float32(1), band=np.int64(9)), expected.float())
    assert_close(softdtw.soft_dtw(x.tolist(), y.tolist()), expected.float())
    assert_close(softdtw.soft_dtw([x.tolist(), [1.0]], y)[0], expected)


X = torch.zeros(2, 5, 3)
MISTAKES = [
    ({"y": X.to("meta")}, "x is on cpu but y is on meta"),
    ({"y": X[..., :2]}, "x has 3 features but y has 2"),
    ({"y": torch.zeros(3, 5, 3)}, "x (2,), y (3,)"),
    ({"y": X[:, :0]}, "y must be [time] or [..., time, features] with a length of at least 1"),
    ({"y": [X[0], X[0, :0]]}, "y[1] must be"),
    ({"y": [X[0], X[0, :, :1]]}, "y[1] has 1 features"),
    ({"y": [X[0], X[1]], "y_lengths": [5, 5]}, "y_lengths must be None"),
    ({"y": X.cfloat()}, "y must be real"),
    ({"y": "series.csv"}, "y must hold numbers"),
    ({"gamma": -1}, "gamma must be finite and at least 0, got -1"),
    ({"gamma": math.nan}, "gamma must be finite and at least 0, got nan"),
    ({"gamma": torch.tensor(-2.0)}, "gamma must be finite and at least 0, got -2"),
    ({"warp_penalty": -3}, "warp_penalty must be finite and at least 0, got -3"),
    ({"x_lengths": [5, 0]}, "x_lengths must be from 1 to 5, got 0"),
    ({"y_lengths": [6, 5]}, "y_lengths must be from 1 to 5, got 6"),
    ({"y_lengths": [1.0, 0.5]}, "y_lengths must hold integers"),
    ({"x": X[:, None], "x_lengths": [5, 4]}, "x_lengths has shape (2,)"),
    ({"band": -1}, "band must be at least 0, got -1"),
    ({"band": 0.1}, "band must be a whole number of steps"),
    ({"band": [1, 2, 3]}, "band (3,)"),
    ({"band": 2, "subsequence": True}, "cannot go with subsequence"),
    ({"steps": "itakura"}, "steps must be None, 'monotonic', 'symmetric2' or softdtw.Steps"),
    ({"x": [(0, 0), (1, 1), (2, 2)]}, "np.array(x) if it is one series"),
    ({"x": torch.zeros(5, 1, 128), "y": torch.zeros(5, 1, 128)}, "x.swapaxes(-1, -2)"),
    ({"x": np.array([2**60 + 1, 2**60 + 8])}, "subtract a common offset"),
    ({"cost": "manhattan"}, "got 'manhattan'"),
    ({"cost": lambda x, y: x}, "cost must return shape (2, 5, 5), got (2, 5, 3)"),
]


@pytest.mark.parametrize(("arguments", "message"), MISTAKES)
@pytest.mark.parametrize("function", [softdtw.soft_dtw, softdtw.soft_dtw_divergence])
def test_mistakes_are_named(function, arguments, message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        function(**{"x": X, "y": X, **arguments})


@pytest.mark.parametrize("convert", [np.array, torch.tensor, list, np.uint32])
def test_large_integers_are_not_rounded(convert):
    times = 1_700_000_000 + 10 * np.arange(5)
    assert softdtw.dtw(convert(times.tolist()), convert((times + 7).tolist())) == 134


def test_masked_cells_are_missing():
    values = np.ma.masked_equal([1, 2, -999, 4, -999], -999)
    assert softdtw.dtw(values, [1, 2, 4]).isnan()
    assert softdtw.dtw(values[3:], [4]) == 0
    assert softdtw.pairwise([values, values[:2]], [[1, 2]], softdtw.dtw).isnan().tolist() == [
        [1],
        [0],
    ]


def test_containers_of_series_from_numpy_pandas_and_torch():
    pandas = pytest.importorskip("pandas")
    series = [np.random.default_rng(n).normal(size=(n, 2)) for n in (5, 7, 4)]
    expected = softdtw.pairwise(series)
    objects = np.empty(3, object)
    objects[:] = series
    nested = pandas.DataFrame({k: [pandas.Series(each[:, k]) for each in series] for k in (0, 1)})
    nullable = [pandas.DataFrame(each).astype("Float64") for each in series]
    jagged = torch.nested.nested_tensor(list(map(torch.tensor, series)), layout=torch.jagged)
    padded = np.full((3, 9, 2), np.nan)
    for row, each in zip(padded, series, strict=True):
        row[: len(each)] = each
    for given in objects, pandas.Series(series), nested, nullable, jagged, padded, list(padded):
        assert_close(softdtw.pairwise(given), expected)
        assert_close(softdtw.soft_dtw_divergence(given, series[0]), expected[0])
    assert_close(softdtw.soft_dtw_divergence(padded[2], nullable[1]), expected[2, 1])
    nullable[0].iloc[2, 1] = pandas.NA
    assert softdtw.dtw(nullable[0], series[0]).isnan()


def test_a_jagged_tensor_gets_its_gradient():
    values, y = torch.randn(9, 2, requires_grad=True), torch.randn(2, 5, 2)
    jagged = torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, 4, 9]))
    found, expected = (
        torch.autograd.grad(softdtw.nn.SoftDTWLoss()(x, y), values)
        for x in (jagged, [values[:4], values[4:]])
    )
    assert_close(found, expected)


def test_one_step_of_many_features_is_taken_with_its_length():
    x, y = torch.randn(2, 3, 1, 20)
    assert_close(softdtw.dtw(x, y, x_lengths=1), (x - y).square().sum((1, 2)))


def test_the_mean_divergence_has_the_batch_of_its_options():
    x, y = torch.randn(2, 5, 2)
    found = softdtw.soft_dtw_divergence(x, y, "mean", gamma=torch.ones(3))
    assert_close(found, softdtw.soft_dtw_divergence(x, y, "mean").expand(3))


def test_an_outlier_in_the_first_steps_leaves_the_alignment_right(device):
    x, y = torch.randn(2, 20, 8, dtype=torch.float64)
    x[0] = y[0] = 1e8
    expected = reference.value_and_alignment(reference.cost_table(x, y))[1]
    assert_close(softdtw.alignment(x.to(device), y.to(device)).cpu(), expected)


@pytest.mark.parametrize("gamma", [1e-10, 1e-6, 1e-2])
def test_the_gradient_in_gamma_is_never_positive(device, gamma):
    x, y = 100 * torch.randn(2, 40, 50, 2, device=device).cumsum(2)
    y[:20] = x[:20] + 0.1
    gammas = torch.full((40,), gamma, dtype=torch.float64, device=device)
    _, gradient = value_and_gradients(lambda g: softdtw.soft_dtw(x, y, gamma=g), gammas)
    assert (gradient <= 0).all() and (gradient > -1).all()


def test_hard_dtw_refuses_a_temperature():
    with pytest.raises(ValueError, match=r"gamma=0\.5"):
        softdtw.dtw(X, X, gamma=0.5)
