import math

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks.gromov_reference import disguised, walks
from softdtw import gromov_alignment, gromov_barycenter, gromov_dtw
from softdtw.averaging.gromov import _round, gromov_centres, member_spaces, resampled
from tests.support import reference


@pytest.mark.parametrize(
    "distance", ["sqeuclidean", "euclidean", torch.cdist, reference.cost_table]
)
def test_recovers_a_shape_from_copies_in_other_dimensions(distance, device):
    shape = walks(1, 14, 2).double()
    copies = [disguised(shape.float(), features)[0].to(device) for features in (2, 3, 6)]
    series, distances = gromov_barycenter(copies, distance=distance)
    assert series.shape == (21, 2) and distances.shape == (21, 21)
    assert gromov_dtw(series.cpu(), shape[0]) < 1e-5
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
    found = gromov_barycenter(members, 7, weights=weights, init=start, max_iter=1).distances
    torch.testing.assert_close(found, expected.fill_diagonal_(0))


def test_a_round_reports_the_distortion_of_the_centre_and_not_of_its_stand_in():
    series = walks(3, 9, 2).double()
    members, noise = member_spaces(series, None, "sqeuclidean", True), torch.rand(1, 9, 9).double()
    centre = resampled(members.select(slice(1)), 9) + 0.3 * (noise + noise.mT) * (1 - torch.eye(9))
    objective, _ = _round(members, torch.zeros(3).long(), torch.ones(3).double(), centre, 0.0, 0)
    own = reference.cost_table(series, series)
    own /= own.amax((1, 2), keepdim=True)
    torch.testing.assert_close(objective[0], (centre - own).square().sum())  # band 0: no warping


@pytest.mark.parametrize("gamma", [0.0, 0.1])
def test_beats_every_member_and_ignores_padding(gamma):
    members = [walks(n, 2).double() for n in (11, 12, 13)]
    options = {"gamma": gamma, "band": 4, "max_iter": 3}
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


def test_centres_in_one_batch_equal_centres_one_by_one():
    members = member_spaces(walks(6, 10, 2).double(), None, "sqeuclidean", True)
    labels, starts = torch.tensor([0, 2, 0, 2, 2, 0]), resampled(members.select(slice(3)), 8)
    together = gromov_centres(members, labels, starts, max_iter=3)
    assert together[1].equal(starts[1])
    for k in (0, 2):
        own = members.select(labels == k)
        alone = gromov_centres(own, torch.zeros(3).long(), starts[k : k + 1], max_iter=3)
        torch.testing.assert_close(together[k], alone[0])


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
        ({"dim": 0}, "dim"),
        ({"distance": ("l1", "l1")}, "one distance"),
        ({"init": torch.ones(2, 3, 2)}, "init"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gromov_barycenter(**{"series": torch.randn(2, 5), **options})
