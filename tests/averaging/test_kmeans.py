from functools import partial

import numpy as np
import pytest
import torch

import softdtw
from softdtw.core import chunks


def planted(lengths, device="cpu"):
    """Series of three shapes, unevenly sped up, and the shape of each."""
    shapes = [lambda t: 3 * t, lambda t: -3 * t, lambda t: 3 * (6.3 * t).sin()]
    kinds = torch.arange(len(lengths)) % 3
    times = [
        torch.linspace(0, 1, n, dtype=torch.float64) ** (0.7 + torch.rand(())) for n in lengths
    ]
    series = [shapes[k](t) + 0.05 * torch.randn(len(t)) for k, t in zip(kinds, times, strict=True)]
    return [each.to(device) for each in series], kinds


def same_groups(labels, kinds):
    return torch.equal((labels[:, None] == labels).cpu(), kinds[:, None] == kinds)


def own_metric(x, y, **lengths):
    return softdtw.soft_dtw_divergence(x, y, gamma=0.5, **lengths)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (softdtw.dtw, {}),
        (softdtw.dtw, {"band": 4, "cost": "l1"}),
        (softdtw.soft_dtw, {"gamma": 0.1}),
        (softdtw.soft_dtw_divergence, {}),
        (partial(softdtw.soft_dtw_divergence, kind="sharp"), {}),
        (own_metric, {}),
    ],
    ids=range(6),
)
def test_planted_clusters_are_found_and_the_results_agree(device, metric, options):
    series, kinds = planted([18, 19, 20, 21] * 3, device)
    centers, labels, inertia = softdtw.kmeans(series, 3, metric, length=16, **options)
    assert (centers.shape, centers.device.type) == ((3, 16, 1), device.type)
    assert same_groups(labels, kinds)
    nearest = softdtw.pairwise(centers, series, metric, **options).min(0)
    assert torch.equal(nearest.indices, labels)
    torch.testing.assert_close(nearest.values.sum(), inertia)
    assert inertia < softdtw.kmeans(series, 3, metric, length=16, max_iter=0, **options).inertia


@pytest.mark.parametrize("metric", [softdtw.dtw, softdtw.soft_dtw_divergence])
def test_each_centre_is_the_barycenter_of_its_members(metric, monkeypatch):
    monkeypatch.setitem(chunks.BYTES, "cpu", 16000)  # several chunks
    series, _ = planted([15] * 9)
    centers, labels, _ = softdtw.kmeans(series, 3, metric, tol=1e-9)
    centers = centers.clone().requires_grad_()
    metric(centers[labels], series).sum().backward()
    assert centers.grad.abs().max() < 0.01


@pytest.mark.parametrize("metric", [softdtw.dtw, softdtw.soft_dtw_divergence])
def test_lengths_98_99_and_100(metric):
    centers, labels, inertia = softdtw.kmeans(
        [torch.randn(n) for n in [98, 99, 100] * 2], 4, metric
    )
    assert (centers.shape, centers.dtype, inertia.dtype) == (
        (4, 99, 1),
        torch.float32,
        torch.float32,
    )
    assert centers.isfinite().all()
    assert labels.unique().tolist() == [0, 1, 2, 3]


def test_a_partial_behaves_as_its_function():
    series, _ = planted([15] * 9)
    inner = partial(softdtw.dtw, band=3)
    inner.note = "an attribute keeps Python from merging the two partials"
    found = softdtw.kmeans(series, 3, partial(inner, warp_penalty=0.1))
    assert torch.equal(found.centers, softdtw.kmeans(series, 3, band=3, warp_penalty=0.1).centers)


def test_no_cluster_is_left_empty(device):
    copies = torch.ones(5, 6, device=device)
    assert softdtw.kmeans(copies, 5).labels.sort().values.tolist() == [0, 1, 2, 3, 4]
    series, kinds = planted([15] * 9, device)
    far = torch.tensor([0.0, 1e3, 2e3])[:, None].expand(3, 15)
    assert same_groups(softdtw.kmeans(series, 3, init=far).labels, kinds)


def test_a_seed_fixes_the_result_and_leaves_the_global_generators_alone():
    series = torch.randn(20, 8)
    states = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, again, other = (softdtw.kmeans(series, 4, seed=seed) for seed in (1, 1, 2))
    assert torch.equal(first.centers, again.centers)
    assert not torch.equal(first.centers, other.centers)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert (np.random.get_state()[1] == states[1]).all()
    assert softdtw.kmeans(series, 4, seed=1, restarts=6).inertia < first.inertia
    drawn = softdtw.kmeans(series, 4, seed=None)
    assert not torch.equal(softdtw.kmeans(series, 4, seed=None).centers, drawn.centers)
    torch.set_rng_state(states[0])
    assert torch.equal(softdtw.kmeans(series, 4, seed=None).centers, drawn.centers)


def turned_shapes(features, device="cpu"):
    """Circles and straight lines, each in a random pose in a space of its own."""
    series = []
    for k, count in enumerate(features):
        t = torch.linspace(0, 1, 12 + k, dtype=torch.float64) ** (0.8 + 0.4 * torch.rand(()))
        flat = torch.stack([(6 * t).cos(), (6 * t).sin()] if k % 2 else [t, 0.05 * t * t], 1)
        pose = torch.linalg.qr(torch.randn(count, 2, dtype=torch.float64)).Q
        series.append(((1 + k) * flat @ pose.T + k).to(device))
    return series, torch.arange(len(features)) % 2


@pytest.mark.parametrize("most", [4, 40])
def test_gromov_clusters_ignore_pose_and_dimension(most):
    series, kinds = turned_shapes([2, 3, 4, 2, 3, most])
    centers, labels, inertia = softdtw.kmeans(series, 2, softdtw.gromov_dtw)
    assert same_groups(labels, kinds)
    values = [softdtw.gromov_dtw(centers[k], y) for k, y in zip(labels, series, strict=True)]
    torch.testing.assert_close(sum(values), inertia, rtol=0.05, atol=0)
    assert inertia < softdtw.kmeans(series, 2, softdtw.gromov_dtw, max_iter=0).inertia


def test_gromov_clusters_under_other_distances():
    series, kinds = turned_shapes([2] * 4)
    matrices = [torch.cdist(each, each) for each in series]
    found = softdtw.kmeans(matrices, 2, softdtw.gromov_dtw, distance="precomputed", max_iter=2)
    assert same_groups(found.labels, kinds)
    found = softdtw.kmeans(
        series, 2, softdtw.gromov_dtw_divergence, init=series[:2], gamma=0.1, max_iter=1
    )
    assert torch.equal(found.labels, kinds)


@pytest.mark.parametrize("metric", [softdtw.dtw, own_metric, softdtw.gromov_dtw])
def test_inference_mode_changes_nothing(metric):
    series, _ = planted([8, 9, 10, 11])
    expected = softdtw.kmeans(series, 2, metric, max_iter=1)
    with torch.inference_mode():
        found = softdtw.kmeans([each * 1 for each in series], 2, metric, max_iter=1)
    assert torch.equal(found.centers, expected.centers)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 0}, "k must be"),
        ({"k": 5}, "at most the number of series, 4"),
        ({"series": []}, "at least one series"),
        ({"series": [[1.0], [torch.inf]]}, r"series\[1\] is not finite"),
        ({"init": torch.ones(3, 6)}, "init must hold k = 2"),
        ({"subsequence": True}, "subsequence"),
        ({"gamma": 1.0}, "hard DTW has gamma=0"),
        ({"metric": lambda x, y: softdtw.dtw(x, y).detach()}, "differentiable"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        softdtw.kmeans(**{"series": torch.randn(4, 6), "k": 2, **options})
