import math
from functools import partial

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import softdtw.files
from benchmarks.gromov_reference import disguised, loops, walks
from softdtw import gromov_alignment, gromov_barycenter, gromov_dtw, resample
from softdtw.core import chunks
from softdtw.nn import GromovDTWLoss
from tests.support import reference

PUBLISHED = {"by_arc": False, "robust": False, "tol": 1e-3}


def roughness(curve):
    """How sharply it turns: the root-mean-square second difference, over the first."""
    return curve.diff(2, 0).norm() / curve.diff(1, 0).norm()


@pytest.mark.parametrize(
    "distance", ["sqeuclidean", "euclidean", torch.cdist, reference.cost_table]
)
def test_recovers_a_shape_from_copies_in_other_dimensions(distance):
    shape = walks(1, 14, 2).double()
    copies = [disguised(shape.float(), features)[0] for features in (2, 3, 6)]
    series, distances = gromov_barycenter(copies, distance=distance)
    assert series.shape == (21, 2) and distances.shape == (21, 21)
    assert gromov_dtw(series, shape[0]) < 1e-5
    assert distances.equal(distances.T) and not distances.diagonal().any()


@pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean"])
def test_long_ragged_series_start_from_their_medoid(distance):
    usual, odd = walks(2, 100, 2)
    members = [odd, usual.repeat_interleave(2, 0), usual, usual.flip(1)]
    start = gromov_barycenter(members, 199, distance=distance, max_iter=0).series
    assert gromov_dtw(start, usual) < 0.1 * gromov_dtw(start, odd)


def test_one_round_is_the_closed_form_update():
    members, start = walks(3, 9, 2).double(), walks(7, 2).double()
    weights = torch.tensor([1.0, 2.0, 5.0]).double()
    plans = gromov_alignment(start, members).alignment
    own = reference.cost_table(members, members)
    own /= own.amax((1, 2), keepdim=True)
    sums = torch.einsum("s,sij,sjl,skl->ik", weights, plans, own, plans)
    expected = sums / torch.einsum("s,sij,skl->ik", weights, plans, plans)
    found = gromov_barycenter(members, 7, 2, 0.0, weights, init=start, max_iter=1, **PUBLISHED)[1]
    torch.testing.assert_close(found, expected.fill_diagonal_(0))


@pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean"])
def test_odd_members_units_and_pauses_do_not_change_the_average(distance):
    shape = loops(1, 100)[0].double()
    usual = [shape @ (torch.eye(2) + 0.05 * torch.randn(2, 2)).double() for _ in range(7)]
    members = [*usual, *torch.randn(2, 100, 2).double()]
    average = partial(gromov_barycenter, length=100, distance=distance)
    found, plain = (average(members, robust=each).series for each in (True, False))
    even = resample(shape, 100, "arc")
    assert gromov_dtw(found, even) < 0.3 * gromov_dtw(plain, even)
    paused = [1e4 * torch.cat([each[:1].expand(40, 2), each]) for each in members]
    torch.testing.assert_close(average(paused).series, found, rtol=0, atol=1e-3)


@pytest.mark.parametrize("distance", ["sqeuclidean", "euclidean"])
def test_long_ragged_members_give_the_same_average_on_a_device(device, distance):
    members = [each[:n] for each, n in zip(loops(3, 110).double(), (90, 110, 100), strict=True)]
    average = partial(gromov_barycenter, distance=distance, max_iter=1)
    found = average([each.to(device) for each in members])
    torch.testing.assert_close([each.cpu() for each in found], [*average(members)])


def test_gamma_follows_the_units_when_sizes_count():
    members = walks(4, 20, 2).double()
    small, large = (gromov_barycenter(size * members, rescale=False) for size in (1e-3, 1e3))
    torch.testing.assert_close(1e3 * small.series, 1e-3 * large.series)


@pytest.mark.parametrize("name", ["raw/hand", "raw/fish", "raw/cloud", "simplified_100/banana"])
def test_the_average_of_raw_drawings_is_smooth_and_like_them(data, name):
    drawings = softdtw.files.read(data / "quickdraw" / f"{name}.ndjson").series[:35]
    found = resample(gromov_barycenter(drawings).series, 64, "arc").float()
    even = resample(drawings, 64, "arc").float()
    assert roughness(found) < 1.2 * torch.stack([*map(roughness, even)]).median()
    nearest_other = softdtw.nearest_neighbors(even[:8], even, 4, gromov_dtw)[0][:, 1:].mean(1)
    assert gromov_dtw(found, even).topk(3, largest=False).values.mean() < nearest_other.median()


@pytest.mark.parametrize("gamma", [0.0, 0.1])
def test_beats_every_member_and_ignores_padding(gamma):
    members = [walks(n, 2).double() for n in (11, 12, 13)]
    options = {"gamma": gamma, "band": 4, "max_iter": 3, **PUBLISHED}
    found = gromov_barycenter(members, dim=3, **options)
    padded = pad_sequence(members, True, math.nan)
    torch.testing.assert_close(
        gromov_barycenter(padded, dim=3, lengths=[11, 12, 13], **options), found
    )
    own = [reference.cost_table(each, each) for each in members]
    own = [each / each.max() for each in own]
    totals = [
        gromov_dtw(centre, own, gamma, distance="precomputed", rescale=False, band=4).sum()
        for centre in (found.distances, *own)
    ]
    assert totals[0] < min(totals[1:])


def test_chunks_and_members_of_no_weight_change_nothing(monkeypatch):
    members = walks(7, 10, 2).double()
    expected = gromov_barycenter(members[1:])
    monkeypatch.setitem(chunks.BYTES, "cpu", 10_000)
    torch.testing.assert_close(gromov_barycenter(members, weights=[0] + [1] * 6), expected)


def test_single_steps_constant_series_and_true_size():
    assert gromov_barycenter(torch.randn(3, 1, 2)).series.tolist() == [[0, 0]]
    assert not gromov_barycenter(torch.ones(2, 5)).series.any()
    shape = 7 * walks(9, 2)
    series = gromov_barycenter([shape], rescale=False).series
    torch.testing.assert_close(torch.pdist(series), torch.pdist(shape), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": []}, "empty"),
        ({"series": torch.tensor([[0, 1.0], [0, math.nan]])}, r"series\[1\]"),
        ({"weights": [1, -1]}, "weights"),
        ({"length": 0}, "length"),
        ({"gamma": -1}, "gamma"),
        ({"dim": 0}, "dim"),
        ({"distance": ("l1", "l1")}, "one distance"),
        ({"init": torch.ones(2, 3, 2)}, "init"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gromov_barycenter(**{"series": torch.randn(2, 5), **options})


def test_the_best_forecast_under_the_default_loss_is_no_sawtooth(data):
    drawings = softdtw.files.read(data / "quickdraw" / "raw" / "cloud.ndjson").series
    members = resample(drawings[:12], 48, "arc").float() / 300

    def length_of_best_forecast(loss):
        forecast = members[:1].clone().requires_grad_()
        optimizer = torch.optim.Adam([forecast], 0.015)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
        for _ in range(40):
            optimizer.zero_grad()
            loss(forecast, members).backward()
            optimizer.step()
            schedule.step()
        return float(forecast.detach().diff(1, 1).norm(dim=2).sum())

    default, warm = (length_of_best_forecast(GromovDTWLoss(*k, starts=1)) for k in ([], [1.0]))
    assert default < 1.15 * members[0].diff(1, 0).norm(dim=1).sum() < warm
