from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import softdtw
from softdtw import alignment_rewards, gromov_dtw
from softdtw.core import chunks
from tests.support import reference

METRICS = [softdtw.soft_dtw, gromov_dtw]


def walk(*shape):
    return torch.randn(*shape, dtype=torch.float64).cumsum(-2)


def loop(times):
    """A curve with no symmetry, at `times` from 0 to 1."""
    return torch.stack([(7 * times).sin() + times, (4 * times).cos() * (1 + times)], -1).double()


def by_definition(total, visits, costs, missing):
    rows, (n, m) = (visits * costs).sum(1), costs.shape
    rows += (total - rows.sum()) / n
    rows[-1] += max(m - n, 0) * missing
    return -rows


@given(
    lengths=st.lists(st.integers(1, 5), min_size=1, max_size=3),
    m=st.integers(1, 5),
    gamma=st.sampled_from([0.0, 0.3]),
    subsequence=st.sampled_from([False, True, "prefix"]),
    steps=st.sampled_from([None, softdtw.Steps((0.1, 0.2, 0.5), (2, 1, 1))]),
)
def test_soft_dtw_rewards_are_those_of_all_paths(lengths, m, gamma, subsequence, steps):
    torch.manual_seed(0)
    rollouts, y = [walk(n, 2) for n in lengths], walk(m, 2)
    options = {"subsequence": subsequence, "steps": steps}
    found = alignment_rewards(
        rollouts, y, standardize=False, gamma=gamma, warp_penalty=0.2, **options
    )
    for x, rewards in zip(rollouts, found, strict=True):
        costs = (x[:, None] - y).norm(dim=2)
        total = reference.enumerated(costs, gamma, 0.2, **options)
        visits = reference.enumerated_alignment(costs, gamma, penalty=0.2, **options)
        missing = 0 if subsequence else costs[-1, -1]
        assert_close(rewards[: len(x)], by_definition(total, visits, costs, missing))
        assert not rewards[len(x) :].any()


@pytest.mark.parametrize("gamma", [0.0, 0.5])
@pytest.mark.parametrize(("distance", "power"), [("sqeuclidean", 2), ("euclidean", 1)])
def test_gromov_rewards_are_the_fourfold_sum(gamma, distance, power):
    rollouts, y = [walk(7, 2), walk(4, 2), walk(6, 2)], walk(6, 3)
    options = {"gamma": gamma, "distance": distance, "band": 2}
    found = alignment_rewards(rollouts, y, gromov_dtw, standardize=False, **options)
    for x, rewards in zip(rollouts, found, strict=True):
        c, d = (torch.cdist(each, each) ** power for each in (x, y))
        total, visits, *_ = softdtw.gromov_alignment(x, y, **options)
        gaps = c[:, None, :, None] / c.max() - d[None, :, None, :] / d.max()
        costs = torch.einsum("ijkl,kl->ij", gaps**2, visits)
        expected = by_definition(
            total / len(y), visits, costs / len(y), 2 * (d / d.max()).square().mean()
        )
        assert_close(rewards[: len(x)], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "metric", [softdtw.dtw, softdtw.soft_dtw_divergence, softdtw.gromov_dtw_divergence]
)
def test_rewards_sum_to_minus_the_metric(metric):
    x, y = walk(3, 9, 2), walk(7, 2)
    if metric is softdtw.gromov_dtw_divergence:
        metric, steps = partial(metric, gamma=0.3, band=None), len(y)
    else:
        gamma = 0.0 if metric is softdtw.dtw else 0.3
        metric, steps = partial(metric, gamma=gamma, cost="l1", warp_penalty=0.1), 1
    assert_close(alignment_rewards(x, y, metric, standardize=False).sum(1), -metric(x, y) / steps)


@pytest.mark.parametrize("metric", METRICS)
def test_the_defaults_rank_rollouts_and_find_the_faulty_steps(metric):
    times = torch.linspace(0, 1, 80)
    y, strayed = loop(times), loop(times)
    strayed[30:35] += 1.5
    warped, still = loop(times**1.1), y[:1].expand(80, 2)
    rewards = alignment_rewards([warped, strayed, y.flip(0), still, y[:10]], y, metric)
    returns = rewards.sum(1)
    assert returns[0] > returns[1:].max() and returns[1] > returns[3:].max()
    assert sorted(rewards[1].argsort()[:5].tolist()) == [30, 31, 32, 33, 34]


@pytest.mark.parametrize("metric", METRICS)
def test_ending_early_gains_nothing(metric):
    y = loop(torch.linspace(0, 1, 60))
    rollouts = [y[:steps] for steps in (60, 40, 20, 2)]
    returns = alignment_rewards(rollouts, y, metric).sum(1)
    assert returns[0] > returns[1] > returns[2:].max()


def test_an_unfinished_rollout_is_not_charged_for_the_rest():
    y = loop(torch.linspace(0, 1, 60))
    assert not alignment_rewards([y[:20]], y, softdtw.dtw, subsequence="prefix").any()


@pytest.mark.parametrize("metric", METRICS)
def test_the_units_of_each_feature_do_not_matter(metric):
    x, y, units = walk(3, 20, 3), walk(25, 3), torch.tensor([1e-4, 1, 1e5])
    expected = alignment_rewards(x, y, metric)
    assert_close(alignment_rewards(x * units + 50, y * units + 50, metric), expected)


def test_gromov_rewards_see_through_any_mix_of_the_features():
    y = loop(torch.linspace(0, 1, 50))
    sensed = y @ torch.randn(2, 6, dtype=torch.float64) + 3
    right, wrong = alignment_rewards([y, y.flip(0)], sensed, gromov_dtw).sum(1)
    assert wrong < -1 and right > 1e-3 * wrong


@pytest.mark.parametrize("metric", METRICS)
def test_constant_features_and_series_give_finite_rewards(metric):
    x, y = walk(2, 9, 3), walk(8, 3)
    x[0], y[:, 1] = 4.0, 7.0
    for demonstration in y, y[:1], y[:1].expand(8, 3):
        assert alignment_rewards(x, demonstration, metric).isfinite().all()


@pytest.mark.parametrize("metric", METRICS)
def test_padding_chunks_and_a_broken_neighbour_change_nothing(metric, monkeypatch):
    x, y, lengths, bands = walk(4, 12, 2), walk(10, 2), [12, 7, 9, 12], [1, 2, 3, 4]
    alone = [
        alignment_rewards([x[k, :n]], y, metric, band=bands[k])[0] for k, n in enumerate(lengths)
    ]
    x[1, 7:], x[3, 5] = torch.nan, torch.nan
    monkeypatch.setitem(chunks.BYTES, "cpu", 10_000)
    found = alignment_rewards(x.requires_grad_(), y.numpy(), metric, lengths=lengths, band=bands)
    for k in range(3):
        assert_close(found[k, : lengths[k]], alone[k])
    assert found[3].isnan().all() and not found[1, 7:].any() and not found.requires_grad


def test_a_cost_function_and_a_matrix_are_taken_as_they_are():
    x, y = walk(3, 8, 2), walk(8, 2)
    found = alignment_rewards(x, y.repeat(1, 2), cost=lambda a, b: torch.cdist(a, b[..., :2]))
    assert_close(found, alignment_rewards(x, y, standardize=False))
    within = "euclidean", "precomputed"
    found = alignment_rewards(x, torch.cdist(y, y), gromov_dtw, distance=within)
    assert_close(found, alignment_rewards(x, y, gromov_dtw, standardize=False, distance=within[0]))


def test_no_rollouts_and_one_feature():
    assert len(alignment_rewards([], walk(5, 2))) == 0
    x, y = torch.randn(3, 9), torch.randn(7)
    assert_close(alignment_rewards(x, y), alignment_rewards(x[..., None], y[:, None]))


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (np.ones((2, 5, 3)), np.ones((5, 2)), {}, "3 features.*metric=softdtw.gromov_dtw"),
        (np.ones((5, 2)), np.ones((5, 2)), {}, r"rollouts\[None\]"),
        (np.ones((2, 5, 2)), np.ones((2, 5, 2)), {}, "must be one series"),
        (np.ones((2, 5, 1)), np.array([1, np.nan, 2]), {}, "demonstration is not finite at step 1"),
        (np.ones((2, 5, 2)), np.ones((5, 2)), {"lengths": [5, 6]}, "lengths must be from 1 to 5"),
        (np.ones((2, 5, 2)), np.ones((5, 2)), {"x_lengths": [5, 4]}, "as lengths"),
        (np.ones((2, 5, 2)), np.ones((5, 2)), {"band": [1, 2, 3]}, "each of 2 rollouts"),
        (np.ones((2, 5, 2)), np.ones((5, 2)), {"rescale": True}, "no option rescale"),
        (np.ones((2, 5, 2)), np.ones((5, 2)), {"metric": torch.dist}, "alignments are known"),
    ],
)
def test_bad_input_is_named(x, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        alignment_rewards(x, y, **options)
