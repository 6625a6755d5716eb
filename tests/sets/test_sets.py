"""`pairwise` and `nearest_neighbors`."""

import csv
import math
import re
from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import softdtw
from softdtw.core import chunks, operators
from softdtw.sets import neighbors
from tests.test_functional import value_and_gradients


@pytest.fixture(params=["whole", "in chunks"])
def budget(request, monkeypatch):
    if request.param == "in chunks":
        monkeypatch.setattr(chunks, "BYTES", {"cpu": 4000, "cuda": 4000})


def mean_gap(x, y, x_lengths, y_lengths, scale):
    """A user's own metric, which is not symmetric."""
    return scale * x[:, 0].sum(-1) * x_lengths - y[:, 0].sum(-1) / y_lengths


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (softdtw.soft_dtw_divergence, {"band": 2, "gamma": 0.3}),
        (softdtw.soft_dtw_divergence, {"kind": "sharp"}),
        (softdtw.soft_dtw_divergence, {"band": torch.arange(7)[:, None]}),
        (partial(softdtw.soft_dtw, subsequence=True), {}),
        (softdtw.dtw, {"cost": lambda x, y: x.square() @ y.mT}),
        (mean_gap, {"scale": 2.0}),
    ],
)
@pytest.mark.parametrize("within", [True, False])
def test_pairwise_equals_each_pair_alone(device, budget, metric, options, within):
    xs, ys = torch.randn(2, 7, 8, 2, device=device)
    lengths, weights = torch.randint(1, 9, (2, 7), device=device), torch.rand(7, 7, device=device)

    def ours(xs, ys):
        other = {} if within else {"ys": ys, "y_lengths": lengths[1]}
        matrix = softdtw.pairwise(xs, metric=metric, x_lengths=lengths[0], **other, **options)
        return weights * matrix + 0 * ys.sum()

    def flat(xs, ys):
        i, j = torch.cartesian_prod(torch.arange(7), torch.arange(7)).T
        given = {
            k: v.expand(7, 7).flatten() if torch.is_tensor(v) else v for k, v in options.items()
        }
        given |= {"x_lengths": lengths[0, i], "y_lengths": lengths[0 if within else 1, j]}
        return weights * metric(xs[i], (xs if within else ys)[j], **given).view(7, 7) + 0 * ys.sum()

    expected = value_and_gradients(flat, xs, ys)
    assert_close(value_and_gradients(ours, xs, ys), expected, rtol=1e-4, atol=1e-4)


def test_a_symmetric_divergence_sweeps_each_pair_once(budget, monkeypatch):
    swept, sweep = [], operators.value

    def counted(*arguments):
        swept.append(sweep(*arguments))
        return swept[-1]

    monkeypatch.setattr(operators, "value", counted)
    softdtw.pairwise(torch.randn(20, 6))
    assert sum(each.numel() for each in swept) == 20 * 21 // 2


@pytest.mark.parametrize("metric", [softdtw.soft_dtw_divergence, softdtw.dtw])
def test_scikit_learn_takes_the_matrix_as_precomputed(metric):
    metrics = pytest.importorskip("sklearn.metrics")
    series = [np.sin(np.linspace(0, 6, 30 + k)) * (-1) ** k for k in range(8)]
    matrix = softdtw.pairwise(series, metric=metric)
    assert torch.equal(matrix, matrix.T) and not matrix.diagonal().any()
    assert metrics.silhouette_score(matrix, np.arange(8) % 2, metric="precomputed") > 0.9


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="there is no option bnad"):
        softdtw.pairwise(torch.randn(3, 5), bnad=3)


def test_an_option_of_another_metric_is_refused():
    for metric, option in (softdtw.dtw, "kind"), (softdtw.gromov_dtw, "cost"):
        for function in softdtw.pairwise, softdtw.nearest_neighbors, softdtw.sinkhorn_divergence:
            with pytest.raises(TypeError, match=f"no option {option} for the metric"):
                function(torch.randn(3, 5), torch.randn(3, 5), metric=metric, **{option: "mean"})


def test_a_search_within_recordings_needs_a_metric_that_is_no_divergence():
    query, recordings = torch.randn(1, 10), torch.randn(3, 50)
    recordings[1, 20:30] = query
    with pytest.raises(ValueError, match="use soft_dtw or dtw"):
        softdtw.pairwise(query, recordings, subsequence=True)
    assert softdtw.pairwise(query, recordings, softdtw.soft_dtw, subsequence=True).argmin() == 1


def test_steps_that_are_not_symmetric_give_a_whole_matrix():
    series, options = torch.randn(4, 6, 1), {"steps": softdtw.Steps((0, 0.1, 2))}
    expected = softdtw.soft_dtw_divergence(series[:, None], series, **options)
    assert_close(softdtw.pairwise(series, **options), expected)


def test_neighbours_among_series_padded_with_nan():
    series = [torch.randn(n, 1) for n in (5, 9, 7, 6)]
    padded = torch.nn.utils.rnn.pad_sequence(series, batch_first=True, padding_value=math.nan)
    assert softdtw.nearest_neighbors(padded.numpy(), padded.numpy())[1].T.tolist() == [[0, 1, 2, 3]]
    with pytest.raises(ValueError, match=r"references\[0\] is not finite at step 5"):
        softdtw.nearest_neighbors(series, padded)


def test_a_cost_with_dropout_gets_the_gradient_of_its_own_noise(device, monkeypatch):
    monkeypatch.setattr(chunks, "BYTES", {"cpu": 4000, "cuda": 4000})
    scale = torch.ones((), device=device, requires_grad=True)

    def cost(x, y):
        return scale * torch.nn.functional.dropout((x - y.mT).square())

    total = softdtw.pairwise(*torch.randn(2, 6, 8, device=device), softdtw.dtw, cost=cost).sum()
    assert_close(torch.autograd.grad(total, scale)[0], total.detach())


def test_a_metric_that_belongs_to_no_module():
    metric = eval("lambda x, y: (x - y).abs().sum((1, 2))", {})
    series = torch.randn(3, 5)
    assert softdtw.nearest_neighbors(series, series, metric=metric)[1].tolist() == [[0], [1], [2]]


def test_empty_sets_and_the_progress_bar(capsys):
    assert softdtw.pairwise([], torch.randn(3, 5)).shape == (0, 3)
    assert softdtw.nearest_neighbors([], torch.randn(3, 5), 2)[1].shape == (0, 2)
    softdtw.pairwise(torch.randn(3, 5))
    assert not capsys.readouterr().err
    softdtw.pairwise(torch.randn(3, 5), progress=True)
    assert "/6 " in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"band": 3},
        {"band": 0, "cost": "l1", "warp_penalty": 0.5},
        {"band": softdtw.Itakura(1.5)},
        {"metric": softdtw.soft_dtw_divergence},
    ],
)
@pytest.mark.parametrize("kind", ["walks", "noise", "ties"])
def test_neighbours_are_exact_and_ordered(device, monkeypatch, options, kind):
    monkeypatch.setattr(neighbors, "_CELLS_WORTH_A_BOUND", 0)
    monkeypatch.setattr(neighbors, "_QUERIES", 4)
    monkeypatch.setattr(neighbors, "_REFERENCES", 150)
    series = torch.randn(310, 24, 2, device=device)
    series = {
        "walks": series.cumsum(1),
        "noise": series,
        "ties": series[:, :1].round() + 0 * series,
    }
    queries, references = series[kind][:6, :20], series[kind][6:]
    values, indices = softdtw.nearest_neighbors(queries, references, 5, **options)
    expected = softdtw.pairwise(queries, references, **{"metric": softdtw.dtw, **options})
    expected = expected.sort(dim=1, stable=True)
    assert_close((values, indices), (expected.values[:, :5], expected.indices[:, :5]))


def test_the_bound_spares_most_sweeps(monkeypatch):
    swept, sweep = [], operators.value
    monkeypatch.setattr(operators, "value", lambda *a: swept.append(sweep(*a)) or swept[-1])
    series = torch.randn(1020, 100).cumsum(1)
    softdtw.nearest_neighbors(series[:20], series[20:], band=5)
    assert 20 <= sum(each.numel() for each in swept) < 2000


def test_neighbour_values_are_differentiable(device):
    queries, references = torch.randn(2, 5, 9, device=device)
    found = value_and_gradients(
        lambda *s: softdtw.nearest_neighbors(*s)[0][:, 0], queries, references
    )
    expected = value_and_gradients(
        lambda *s: softdtw.pairwise(*s, softdtw.dtw).amin(1), queries, references
    )
    assert_close(found, expected)


@pytest.mark.parametrize("role", ["metric", "cost"])
def test_neighbour_values_reach_a_parameter_inside_a_function(device, role):
    queries, references = torch.randn(2, 5, 9, device=device)
    scale = torch.ones((), device=device, requires_grad=True)
    functions = {
        "metric": lambda x, y: scale * softdtw.dtw(x, y),
        "cost": lambda x, y: scale * (x - y.mT).square(),
    }
    total = softdtw.nearest_neighbors(queries, references, **{role: functions[role]})[0].sum()
    assert_close(torch.autograd.grad(total, scale)[0], total.detach())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 4}, "k must be from 1 to the number of references, 3, got 4"),
        ({"metric": "dtw"}, "metric must be a function"),
        ({"metric": softdtw.alignment}, "a value for each of 9 pairs"),
        ({"queries": torch.zeros(5)}, "queries must be a set of series"),
        ({"queries": torch.zeros(3, 1, 20), "references": torch.zeros(3, 1, 20)}, "swapaxes"),
        ({"band": [1, 2, 3]}, "band must be one value or a matrix"),
    ],
)
def test_mistakes_are_named(arguments, message):
    series = torch.zeros(3, 5)
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        softdtw.nearest_neighbors(**{"queries": series, "references": series, **arguments})


@pytest.mark.parametrize(
    "name", ["BeetleFly", "CBF", "Coffee", "ECG200", "GunPoint", "ItalyPowerDemand", "Trace"]
)
def test_reproduces_the_published_errors_of_the_ucr_archive(data, name):
    with (data / "ucr" / "DataSummary.csv").open(encoding="utf-8-sig") as file:
        published = next(row for row in csv.DictReader(file) if row["Name"] == name)
    train, test = (
        np.loadtxt(data / "ucr" / name / f"{name}_{part}.tsv") for part in ("TRAIN", "TEST")
    )

    def error(band):
        _, nearest = softdtw.nearest_neighbors(test[:, 1:], train[:, 1:], band=band)
        return round(float(np.mean(train[nearest[:, 0], 0] != test[:, 0])), 4)

    assert error(None) == float(published["DTW (w=100)"])
    learned, percent = published["DTW (learned_w) "].replace("(", "").replace(")", "").split()
    assert error(math.ceil(int(percent) * (train.shape[1] - 1) / 100)) == float(learned)
