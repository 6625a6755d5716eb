import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_sequence, pad_sequence

from softdtw.nn import PatternEmbedding
from tests.support import reference


def ragged(lengths, features=2, **kind):
    return [torch.randn(length, features, **kind) for length in lengths]


@given(
    pattern_lengths=st.lists(st.integers(1, 3), min_size=1, max_size=3),
    series_lengths=st.lists(st.integers(1, 4), min_size=1, max_size=2),
    features=st.integers(1, 3),
    gamma=st.sampled_from([0.0, 0.1, 2.0]),
    penalty=st.sampled_from([0.0, 0.5]),
)
def test_value_and_gradients_match_enumeration(
    pattern_lengths, series_lengths, features, gamma, penalty
):
    kind = {"dtype": torch.float64, "requires_grad": True}
    patterns, series = (
        ragged(each, features, **kind) for each in (pattern_lengths, series_lengths)
    )
    expected = torch.stack(
        [
            -reference.enumerated(reference.cost_table(p, x), gamma, penalty, True) / len(p)
            for x in series
            for p in patterns
        ]
    ).view(len(series), -1)
    embedding = PatternEmbedding.from_patterns(patterns, gamma=gamma, warp_penalty=penalty)
    found = embedding(series)
    torch.testing.assert_close(found, expected)

    weights = torch.randn_like(found)
    ours = torch.autograd.grad(found, [*series, embedding.patterns], weights)
    theirs = torch.autograd.grad(expected, [*series, *patterns], weights)
    padded = pad_sequence(theirs[len(series) :], batch_first=True)
    torch.testing.assert_close(ours, (*theirs[: len(series)], padded))


def test_every_form_of_a_batch_agrees(device):
    embedding = PatternEmbedding(4, 5, 2).to(device)
    series = ragged([12, 30, 3], device=device)
    alone = torch.cat([embedding(each[None]) for each in series])
    padded = pad_sequence(series, batch_first=True, padding_value=torch.nan)
    torch.testing.assert_close(embedding(series), alone)
    torch.testing.assert_close(embedding(padded, [12, 30, 3]), alone)
    torch.testing.assert_close(embedding(padded[None], [[12, 30, 3]]), alone[None])
    torch.testing.assert_close(embedding(pack_sequence(series, enforce_sorted=False)), alone)
    assert embedding([]).shape == embedding(padded[:0]).shape == (0, 4)


@pytest.mark.parametrize("cost", ["sqeuclidean", lambda x, y: (x - y.mT).abs()])
def test_matches_find_planted_patterns(device, cost):
    rise, dip = torch.tensor([3.0, 4.0, 5.0, 6.0]), torch.tensor([-3.0, -6.0, -4.0])
    series = 0.1 * torch.randn(2, 40, 1)
    series[0, 5:9, 0], series[0, 30:33, 0] = rise, dip
    series[1, 20:26, 0], series[1, :3, 0] = rise[[0, 1, 1, 2, 2, 3]], dip
    embedding = PatternEmbedding.from_patterns([rise, dip], cost=cost).to(device)
    assert embedding.matches(series.to(device)).tolist() == [[[5, 9], [30, 33]], [[20, 26], [0, 3]]]
    assert embedding.matches(series.to(device), [20, 40])[0, 1, 1] <= 20


def test_nan_stays_in_its_series():
    series = torch.randn(2, 20, 1)
    series[0, 7] = torch.nan
    embedding = PatternEmbedding(3, 4)
    assert embedding(series).isnan().tolist() == [[True] * 3, [False] * 3]
    assert not embedding.matches(series)[0].any()


def test_state_carries_lengths_and_a_learned_gamma():
    start = ragged([3, 6])
    trained = PatternEmbedding.from_patterns(start, gamma=torch.nn.Parameter(torch.tensor(0.5)))
    series, before = torch.randn(3, 15, 2), start[1].clone()
    trained(series).sum().backward()
    torch.optim.SGD(trained.parameters(), 0.01).step()
    assert trained.gamma != 0.5 and torch.equal(start[1], before)

    fresh = PatternEmbedding(2, 6, 2, gamma=torch.nn.Parameter(torch.tensor(1.0)))
    fresh.load_state_dict(trained.state_dict())
    assert torch.equal(fresh(series), trained(series))


def test_half_precision_layer_computes_in_float32():
    embedding, series = PatternEmbedding(2, 4).bfloat16(), torch.randn(3, 15, 1).bfloat16()
    found = embedding(series)
    assert torch.equal(found, embedding.float()(series.float()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PatternEmbedding(0, 5), "count must be"),
        (lambda: PatternEmbedding(2, 2.5), "length must be"),
        (lambda: PatternEmbedding(2, 5)(torch.zeros(8, 30)), "ambiguous"),
        (lambda: PatternEmbedding(2, 5, 3)(torch.zeros(8, 3, 30)), "3 features like the patterns"),
        (lambda: PatternEmbedding(2, 5)(torch.zeros(1, 9, 1), [10]), "lengths must be from 1 to 9"),
        (lambda: PatternEmbedding.from_patterns(np.array([[1, np.nan, 2]])), "must be finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
