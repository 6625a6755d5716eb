import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import softdtw
from benchmarks.gromov_reference import every_path, walks
from softdtw import gromov_dtw, gromov_dtw_divergence
from tests.support import reference

EVERY_DISTANCE = pytest.mark.parametrize(
    "distance", ["sqeuclidean", "euclidean", "l1", "cosine", reference.cost_table]
)


def matrix_of(series):
    return torch.cdist(series, series)


@pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean"])
@pytest.mark.parametrize("size", [1e-5, 1e-12])
def test_tiny_series_leave_the_entropy_of_all_paths(distance, size):
    x, y = size * walks(6, 2).double(), size * walks(3, 2).double()
    across, within_x, within_y = (len(every_path(*each)) for each in ((6, 3), (6, 6), (3, 3)))
    gamma = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    found = gromov_dtw_divergence(x, y, gamma, distance=distance, rescale=False)
    expected = math.log(math.sqrt(within_x * within_y) / across)
    assert found.item() == pytest.approx(0.7 * expected, rel=1e-6)
    assert torch.autograd.grad(found, gamma)[0].item() == pytest.approx(expected, rel=1e-6)


def test_the_gradient_of_tiny_series_is_that_of_small_ones_to_scale():
    x, y = walks(6, 2).double().requires_grad_(), walks(4, 2).double()
    small, tiny = (
        torch.autograd.grad(gromov_dtw(size * x, size * y, 1.0, rescale=False), x)[0] / size**4
        for size in (1e-3, 1e-7)
    )
    assert_close(tiny, small, rtol=1e-5, atol=1e-5)


@EVERY_DISTANCE
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rounding_is_not_shape(distance, dtype):
    flat, y = torch.tensor([0.3, -1e4, 0.0], dtype=dtype).expand(12, 3), walks(9, 2).double()
    jittered = flat.nextafter(torch.randn(12, 3, dtype=dtype) * 1e9)
    assert_close(*(gromov_dtw(each, y, distance=distance) for each in (jittered, flat)))


def test_a_small_feature_beside_a_large_constant_is_shape_and_one_direction_is_not():
    small = 1e-4 * walks(12, 1)
    assert gromov_dtw(torch.cat([small, torch.full_like(small, 1e6)], 1), small) < 1e-9
    ray, y = torch.rand(12, 1) * torch.randn(3), walks(9, 2)
    measure = partial(gromov_dtw, y=y, distance="cosine")
    assert_close(measure(ray), measure(torch.ones(12, 3)))


def test_asymmetric_distances_are_refused_but_their_rounding_is_not():
    x = walks(30, 5) + 20
    assert gromov_dtw(matrix_of(x), x, distance=("precomputed", "euclidean")) < 0.01
    with pytest.raises(ValueError, match="within y are not symmetric"):
        gromov_dtw(matrix_of(x), matrix_of(x).triu(), distance="precomputed")
    with pytest.raises(ValueError, match="within x are not symmetric"):
        gromov_dtw(x, x, distance=lambda a, b: (a[:, :1] - b[:, :1].T).exp())


@pytest.mark.parametrize("distance", ["sqeuclidean", "cosine", "precomputed", torch.cdist])
def test_sets_may_be_ragged_matrices_or_differ_in_their_features(distance):
    xs = [walks(n, features).double() for n, features in ((5, 2), (7, 4), (4, 3))]
    xs = [matrix_of(each) for each in xs] if distance == "precomputed" else xs
    ys, measure = xs[:0:-1], partial(gromov_dtw, distance=distance, starts=3)
    within = torch.stack([torch.stack([measure(a, b) for b in xs]) for a in xs])
    across = within[:, [2, 1]]
    assert_close(softdtw.pairwise(xs, metric=measure), within)
    assert_close(softdtw.pairwise(xs, ys, measure), across)
    assert_close(measure(xs, xs[1]), within[:, 1])
    assert softdtw.nearest_neighbors(ys, xs, 1, measure)[1].tolist() == [[2], [1]]
    assert_close(
        softdtw.sinkhorn_divergence(xs, ys, measure, 1.0),
        softdtw.sinkhorn_divergence_from_cost(across, within, across[[2, 1]], 1.0),
    )


@pytest.mark.parametrize("distance", ["sqeuclidean", "precomputed"])
def test_arrays_may_be_padded_with_nan_or_hold_series(distance):
    xs, y = [walks(n, 2).double() for n in (6, 4)], walks(5, 3).double()
    xs = [matrix_of(each) for each in xs] if distance == "precomputed" else xs
    padded, objects = np.full((2, *xs[0].shape), np.nan), np.empty(2, object)
    for k, each in enumerate(xs):
        padded[k, : len(each), : each.shape[1]] = objects[k] = each.numpy()
    measure = partial(gromov_dtw, distance=(distance, "sqeuclidean"))
    expected = measure(xs, y)
    for given in padded, objects, list(padded):
        assert_close(measure(given, y), expected)
    assert_close(measure(padded[1], y), expected[1])
    assert_close(softdtw.nearest_neighbors(padded, y[None], 1, measure)[0][:, 0], expected)


def test_ambiguous_shapes_are_refused():
    with pytest.raises(ValueError, match="swapaxes"):
        gromov_dtw(torch.randn(4, 1, 30), torch.randn(4, 1, 40))
    with pytest.raises(ValueError, match="swapaxes"):
        softdtw.gromov_barycenter(torch.randn(4, 1, 30))
    with pytest.raises(ValueError, match="ambiguous"):
        gromov_dtw([(0, 0), (1, 1), (2, 0)], torch.randn(5, 2))


def test_a_mask_drops_the_columns_of_matrices_too():
    xs, ys = walks(2, 3, 6, 2).double()
    mask = (torch.arange(6) != 2).expand(3, 6)
    for make in softdtw.nn.GromovDTWLoss, partial(softdtw.nn.SinkhornLoss, gromov_dtw):
        found = make(distance="precomputed")(matrix_of(xs), matrix_of(ys), mask=mask)
        assert_close(found, make(distance="euclidean")(xs[:, mask[0]], ys[:, mask[0]]))
