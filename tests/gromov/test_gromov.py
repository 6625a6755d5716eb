import itertools
import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, pad_sequence

import softdtw
from benchmarks.gromov_reference import (
    disguised,
    distortion,
    every_path,
    gaps,
    loops,
    optimum,
    walks,
)
from softdtw import gromov_alignment, gromov_dtw, gromov_dtw_divergence
from softdtw.core import chunks
from softdtw.gromov import batching, dense, iteration
from tests.support import reference

# The first is solved in the low-rank form and the second in the dense one.
FORMS = pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean"])
GAMMAS = pytest.mark.parametrize("gamma", [0.0, 0.3])


def with_gradients(function, x, y, *arguments, **options):
    x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
    value = function(x, y, *arguments, **options)
    return value.detach(), *torch.autograd.grad(value.sum(), (x, y))


def test_hard_value_is_mostly_optimal_and_never_below():
    x, y = torch.randn(2, 300, 6, 2, dtype=torch.float64)
    excess = gromov_dtw(x, y) - torch.stack([optimum(a, b) for a, b in zip(x, y, strict=True)])
    assert excess.min() > -1e-10
    assert (excess < 1e-10).float().mean() >= 0.9


@FORMS
@pytest.mark.parametrize("features", [2, 5])
def test_disguised_copies_are_at_zero(distance, features):
    x = torch.cat([loops(70, 30), walks(30, 30, 2)])
    value = gromov_dtw(x, disguised(x, features), distance=distance)
    assert value.min() >= 0
    assert (value < 1e-6).float().mean() >= 0.99


@FORMS
@GAMMAS
def test_symmetric_and_blind_to_an_offset(distance, gamma):
    x, y = walks(40, 17, 2) + 1000, walks(40, 12, 3)
    measure = partial(gromov_dtw, gamma=gamma, distance=distance)
    torch.testing.assert_close(measure(y, x), measure(x, y), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(measure(x - 1000, y), measure(x, y), rtol=1e-4, atol=1e-4)


@given(
    sizes=st.tuples(*[st.integers(1, 6)] * 2, *[st.integers(1, 4)] * 2),
    distance=st.sampled_from(["sqeuclidean", "euclidean", "l1", "cosine"]),
    rescale=st.booleans(),
    band=st.none() | st.integers(0, 2),
    max_iter=st.sampled_from([1, 50]),
    starts=st.integers(1, 8),
)
def test_hard_value_and_gradient_belong_to_the_path(
    sizes, distance, rescale, band, max_iter, starts
):
    n, m, p, q = sizes
    extra = distance == "cosine"  # in one dimension a cosine has no gradient
    x, y = torch.randn(n, p + extra).double(), torch.randn(m, q + extra).double()
    x, y = x.requires_grad_(), y.requires_grad_()
    geometry = {"distance": distance, "rescale": rescale}
    found = gromov_alignment(x, y, band=band, max_iter=max_iter, starts=starts, **geometry)
    assert (every_path(n, m) == found.alignment.flatten()).all(1).any()
    assert band is None or not found.alignment[~reference.sakoe_chiba_mask(n, m, band)].any()
    assert found.iterations <= max_iter
    if min(n, m) > 1:
        expected = distortion(found.alignment, x, y, **geometry)
        torch.testing.assert_close(found.value, expected)
        gradients = [torch.autograd.grad(each, (x, y)) for each in (found.value, expected)]
        torch.testing.assert_close(*gradients)


@FORMS
@pytest.mark.parametrize("gamma", [0.05, 1.0])
@pytest.mark.parametrize("rescale", [True, False])
def test_soft_solution_is_a_fixed_point_over_all_paths(distance, gamma, rescale):
    x, y = torch.randn(5, 2).double(), torch.randn(4, 3).double()
    geometry = {"distance": distance, "rescale": rescale}
    found = gromov_alignment(x, y, gamma, tol=1e-11, **geometry)
    paths, costs = every_path(5, 4), gaps(x, y, **geometry) @ found.alignment.flatten()
    chances = (-2 * paths @ costs / gamma).softmax(0)
    entropy = torch.special.entr(chances).sum()
    assert found.converged
    torch.testing.assert_close(found.alignment.flatten(), chances @ paths, rtol=0, atol=1e-6)
    expected = distortion(found.alignment, x, y, **geometry) - gamma * entropy
    torch.testing.assert_close(found.value, expected)


@FORMS
def test_soft_steps_never_raise_the_value(distance):
    x, y = walks(2, 20, 16, 2, dtype=torch.float64)
    found = [
        gromov_alignment(x, y, 0.02, distance=distance, starts=1, max_iter=k, tol=1e-9)
        for k in range(1, 9)
    ]
    assert torch.stack([each.value for each in found]).diff(dim=0).max() < 1e-9
    assert found[0].converged.sum() < found[-1].converged.sum() < 20
    assert (found[0].iterations == 1).all()


@pytest.mark.parametrize(
    ("distance", "rescale"),
    [("sqeuclidean", True), ("euclidean", True), ("l1", False), ("cosine", False)],
)
def test_soft_gradcheck(distance, rescale):
    x, y = torch.randn(2, 6, 2).double(), torch.randn(5, 3).double()
    gamma = torch.tensor([0.3, 1.0]).double()
    options = {"distance": distance, "rescale": rescale, "x_lengths": [6, 4], "band": 2}
    assert torch.autograd.gradcheck(
        partial(gromov_dtw, tol=1e-10, **options),
        [each.requires_grad_() for each in (x, y, gamma)],
        fast_mode=True,
        check_undefined_grad=False,
    )


@GAMMAS
def test_precomputed_and_callable_sides_agree_with_named_ones(gamma):
    x, y = walks(3, 9, 2).double(), walks(3, 7, 4).double()
    measure = partial(gromov_dtw_divergence, gamma=gamma, tol=1e-10)
    expected = with_gradients(measure, x, y)
    table = reference.cost_table
    for route in (
        lambda x, y: measure(x, y, distance=table),
        lambda x, y: measure(table(x, x), y, distance=("precomputed", "sqeuclidean")),
        lambda x, y: measure(x, table(y, y), distance=(table, "precomputed")),
        lambda x, y: measure(torch.nn.functional.pad(x, (0, 60)), y),
    ):
        torch.testing.assert_close(with_gradients(route, x, y), expected, rtol=1e-6, atol=1e-6)


@GAMMAS
def test_long_dense_pairs_start_from_thinned_ones(gamma, monkeypatch):
    x, y = loops(3, 64).double(), loops(3, 72).double()
    options = {"distance": "euclidean", "x_lengths": [64, 20, 50], "band": 30}
    whole = with_gradients(gromov_dtw, x, y, gamma, **options)
    monkeypatch.setattr(batching, "_LONG", 48)
    monkeypatch.setattr(batching, "_RADIUS", 8)
    monkeypatch.setattr(dense, "_ROWS_OF_A_BLOCK", 16)
    value, *gradients = with_gradients(gromov_dtw, x, y, gamma, **options)
    torch.testing.assert_close(value, whole[0], rtol=0.05, atol=0)
    torch.testing.assert_close(gradients[0][1], whole[1][1])  # the short pair
    alone = gromov_dtw(x[2, :50], y[2], gamma, distance="euclidean", band=30)
    torch.testing.assert_close(value[2], alone)
    a, b = x[0].requires_grad_(), y[0].requires_grad_()
    found = gromov_alignment(a, b, gamma, distance="euclidean")
    expected = distortion(found.alignment, a, b, distance="euclidean")
    assert gamma or found.value.isclose(expected)
    torch.testing.assert_close(*(torch.autograd.grad(k, (a, b)) for k in (found.value, expected)))
    copy = disguised(x.detach().float(), 3)
    assert gromov_dtw(x.detach().float(), copy, distance="euclidean").max() < 1e-6


def test_a_list_of_precomputed_matrices():
    xs, y = [walks(n, 2) for n in (5, 9)], walks(7, 3)
    matrices = [torch.cdist(each, each) for each in xs]
    found = gromov_dtw(matrices, y, distance=("precomputed", "euclidean"))
    torch.testing.assert_close(found, gromov_dtw(xs, y, distance="euclidean"))


@FORMS
@GAMMAS
@pytest.mark.parametrize("band", [None, [3, 0, 2, 9]])
def test_a_pair_ignores_its_batch_and_padding(distance, gamma, band):
    lengths = [9, 1, 20, 14], [12, 6, 5, 1]
    xs, ys = ([walks(n, d).double() for n in ns] for ns, d in zip(lengths, (2, 3), strict=True))
    x, y = (pad_sequence(each, True, math.nan) for each in (xs, ys))
    measure = partial(gromov_dtw, gamma=gamma, distance=distance)
    together = with_gradients(measure, x, y, band=band, x_lengths=lengths[0], y_lengths=lengths[1])
    for k, (a, b) in enumerate(zip(xs, ys, strict=True)):
        own = together[0][k], together[1][k, : len(a)], together[2][k, : len(b)]
        torch.testing.assert_close(own, with_gradients(measure, a, b, band=band and band[k]))
        assert not together[1][k, len(a) :].any() and not together[2][k, len(b) :].any()
    packed = pack_sequence(xs, enforce_sorted=False)
    torch.testing.assert_close(measure(packed, ys, band=band), together[0])


@FORMS
@GAMMAS
def test_looking_seldom_and_cutting_the_batch_change_nothing(distance, gamma, monkeypatch):
    x, y = walks(4, 1, 14, 2).double(), walks(5, 11, 2).double()
    measure = partial(gromov_alignment, x, y, gamma, distance=distance, y_lengths=[2, 11, 5, 1, 9])
    expected = measure()
    assert expected.alignment.shape == (4, 5, 14, 11)
    monkeypatch.setitem(iteration._STEPS_BETWEEN_CHECKS, "cpu", 4)
    monkeypatch.setitem(chunks.BYTES, "cpu", 150_000)
    torch.testing.assert_close(measure()[:3], expected[:3])


@pytest.mark.parametrize(("distance", "gamma"), [("sqeuclidean", 0.3), ("euclidean", 0.0)])
def test_every_backend(distance, gamma, backend):
    x, y = walks(5, 2), walks(4, 1)
    options = {"distance": distance, "starts": 1, "max_iter": 1}
    found = gromov_alignment(x.to(backend), y.to(backend), gamma, **options)
    alignment = found.alignment.cpu()
    entropy = distortion(alignment, x, y, distance=distance) - found.value.cpu()
    assert -1e-5 < entropy <= gamma * math.log(len(every_path(5, 4))) + 1e-5
    torch.testing.assert_close(alignment[[0, -1], [0, -1]], torch.ones(2))


@FORMS
@GAMMAS
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("rescale", [True, False])
def test_a_series_that_is_not_finite_spoils_only_its_pair(distance, gamma, bad, rescale):
    x, y = walks(3, 8, 2), walks(3, 6, 2)
    options = {"gamma": gamma, "distance": distance, "rescale": rescale}
    expected = with_gradients(gromov_dtw, x, y, **options)
    x[1, 3, 0] = bad
    for found, clean in zip(with_gradients(gromov_dtw, x, y, **options), expected, strict=True):
        torch.testing.assert_close(found[::2], clean[::2])
        assert found[1].isnan().any()
    found = gromov_alignment(x, y, **options)
    assert found.alignment[1].isnan().all() and found.converged.tolist() == [True, False, True]


@FORMS
@GAMMAS
@pytest.mark.parametrize("rescale", [True, False])
def test_constant_series_single_steps_and_empty_batches(distance, gamma, rescale):
    geometry = {"distance": distance, "rescale": rescale}
    flat, y = torch.full((6, 2), 0.3), walks(5, 3)
    for a, b in ((flat, y), (flat, flat), (flat[:1], y), (flat[:1], y[:1])):
        with torch.no_grad():
            found = gromov_alignment(a, b, gamma, **geometry)
        bonus = distortion(found.alignment, a, b, **geometry) - found.value
        most = gamma * math.log(len(every_path(len(a), len(b))))
        rounding = 1e-5 * (1 + found.value.abs())
        assert found.converged and -rounding < bonus < most + rounding
        assert all(
            each.isfinite().all() for each in with_gradients(gromov_dtw, a, b, gamma, **geometry)
        )
    none = torch.empty(0, 4, 2, requires_grad=True)
    assert gromov_alignment(none, y, gamma, **geometry).alignment.shape == (0, 4, 5)
    gromov_dtw_divergence(none, y, gamma, band=1, **geometry).sum().backward()
    assert none.grad.shape == none.shape


@pytest.mark.parametrize("gamma", [1.0, 0.01])
def test_float32_holds_on_circles_lines_and_near_copies(gamma):
    time = torch.linspace(0, 5, 60)[:, None]
    circle, line = torch.cat([time.cos(), time.sin()], 1), time * torch.tensor([0.6, 0.8])
    shapes = torch.stack([circle, line, walks(60, 2)])
    tilted = shapes @ torch.linalg.qr(torch.randn(4, 2))[0].T
    noise = torch.tensor([0, 1e-4, 1e-3, 1e-2])[:, None, None, None, None]
    x = (tilted[:, None] + noise * torch.randn(4, 3, 3, 60, 4)).flatten(0, 2)
    y = shapes.repeat(12, 1, 1)
    single = gromov_alignment(x, y, gamma, starts=1)
    double = gromov_dtw(x.double(), y.double(), gamma, starts=1)
    assert single.converged.all()
    torch.testing.assert_close(single.value.double(), double, rtol=1e-3, atol=1e-3)


@FORMS
def test_extreme_temperatures_and_scales(distance):
    x, y = walks(4, 10, 2), walks(4, 8, 2)
    for gamma, scale, rescale in itertools.product((1e-6, 1e6), (1e-6, 1e6), (True, False)):
        options = {"distance": distance, "rescale": rescale, "max_iter": 10}
        found = with_gradients(gromov_dtw, scale * x, scale * y, gamma, **options)
        assert all(each.isfinite().all() for each in found)
    cold, hard = (gromov_dtw(x, y, gamma, distance=distance) for gamma in (1e-6, 0))
    torch.testing.assert_close(cold, hard, rtol=0.05, atol=0)


@GAMMAS
def test_second_derivatives_raise_and_torch_func_works(gamma):
    x, y = walks(7, 2).double(), walks(6, 2).double()
    measure = partial(gromov_dtw, y=y, gamma=gamma)
    expected = with_gradients(gromov_dtw, x, y, gamma)[1]
    torch.testing.assert_close(torch.func.grad(measure)(x), expected)
    torch.testing.assert_close(
        torch.func.jvp(measure, (x,), (x.flip(0),))[1], (expected * x.flip(0)).sum()
    )
    (gradient,) = torch.autograd.grad(measure(x.requires_grad_()), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.autograd.grad(gradient.square().sum(), x)
    with pytest.raises(NotImplementedError, match="second derivative"):
        torch.func.jvp(torch.func.grad(measure), (x,), (x,))


@FORMS
def test_backward_keeps_nothing_of_the_iterations(distance):
    def saved(max_iter):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            gromov_dtw(x, y, 0.1, distance=distance, max_iter=max_iter, tol=0)
        return sum(sizes)

    x, y = walks(10, 2).requires_grad_(), walks(9, 2)
    assert saved(1) == saved(12) > 0


@FORMS
def test_half_precision_and_autocast_compute_in_float32(distance):
    x, y = walks(2, 9, 2).bfloat16(), walks(2, 8, 5).bfloat16()
    expected = gromov_dtw(x.float(), y.float(), 0.5, distance=distance)
    with torch.autocast("cpu"):
        value, gradient, _ = with_gradients(gromov_dtw, x, y, 0.5, distance=distance)
    torch.testing.assert_close(value, expected)
    assert gradient.dtype == torch.bfloat16


@pytest.mark.parametrize("m", [9, 7])
def test_divergence_and_loss(m):
    x, y = walks(3, 9, 2).double(), walks(3, m, 2).double()
    measure = partial(gromov_dtw, gamma=0.5, rescale="robust")
    expected = measure(x, y) - (measure(x, x) + measure(y, y)) / 2
    torch.testing.assert_close(softdtw.nn.GromovDTWLoss(0.5, reduction="none")(x, y), expected)
    torch.testing.assert_close(softdtw.nn.GromovDTWLoss(0.5, False)(x, y), measure(x, y).mean())
    value, gradient, _ = with_gradients(softdtw.nn.GromovDTWLoss(), x, x)
    assert value.abs() < 1e-12 and gradient.abs().max() < 1e-9
    with pytest.raises(ValueError, match="ambiguous"):
        softdtw.nn.GromovDTWLoss()(x[0], y[0])


def test_a_compiled_step_leaves_the_solver_alone():
    def step(x, y):
        return gromov_dtw(x.sin(), y, 0.5)

    x, y = walks(2, 7, 2), walks(2, 6, 3)
    graphs = []
    compiled = torch.compile(step, backend=lambda graph, _: graphs.append(graph) or graph)
    torch.testing.assert_close(with_gradients(compiled, x, y), with_gradients(step, x, y))
    assert sum(len(each.graph.nodes) for each in graphs) < 30


def test_loss_trains_gamma_and_a_distance_module():
    class Learned(torch.nn.Linear):
        def forward(self, x, y):
            return reference.cost_table(super().forward(x), super().forward(y))

    gamma = torch.nn.Parameter(torch.tensor(0.5))
    loss = softdtw.nn.GromovDTWLoss(gamma, distance=(Learned(4, 2, bias=False), "l1"))
    loss(walks(2, 7, 4), walks(2, 6, 1)).backward()
    assert [bool(each.grad.any()) for each in loss.parameters()] == [True, True]


@pytest.mark.parametrize("metric", [gromov_dtw, gromov_dtw_divergence])
def test_pairwise_and_neighbours_take_each_own_matrix_once(metric):
    seen = []

    def counted(x, y):
        seen.append(len(x))
        return reference.cost_table(x, y)

    xs, ys = [walks(n, 2).double() for n in (6, 9, 7)], walks(4, 8, 3).double()
    options = {"distance": (counted, "l1"), "band": 3}
    expected = torch.stack([metric(each, ys, **options) for each in xs])
    seen.clear()
    torch.testing.assert_close(softdtw.pairwise(xs, ys, metric, **options), expected)
    assert seen == [3]
    nearest = softdtw.nearest_neighbors(xs, ys, metric=metric, **options)[1]
    assert nearest[:, 0].tolist() == expected.argmin(1).tolist()
    matrices = reference.cost_table(ys, ys)
    within = softdtw.pairwise(matrices, metric=metric, distance="precomputed", tol=1e-8)
    torch.testing.assert_close(within, metric(ys[:, None], ys, tol=1e-8))
    assert within.equal(within.T) and within.diagonal().abs().max() < 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": -1}, "gamma.*-1"),
        ({"rescale": "max"}, "rescale.*max"),
        ({"starts": 0}, "starts.*0"),
        ({"max_iter": 2.5}, "max_iter.*2.5"),
        ({"tol": math.nan}, "tol.*nan"),
        ({"distance": "l2"}, "distance.*l2"),
        ({"distance": ("l1",) * 3}, "distance"),
        ({"distance": "precomputed"}, r"x must be \[..., n, n\]"),
        ({"distance": lambda x, y: x}, "distance must return"),
        ({"x_lengths": [9, 1]}, "x_lengths"),
        ({"band": [1, 2, 3]}, "broadcast"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gromov_dtw(torch.randn(2, 5, 2), torch.randn(2, 4, 3), **options)
