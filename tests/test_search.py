"""`find`, against a search of every stretch."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import softdtw
from benchmarks.memory import peak_megabytes
from softdtw import search
from tests.support import reference
from tests.test_functional import value_and_gradients


def greedy(query, recording, cost, **options):
    """Every stretch, best first, but for those that overlap a better one."""
    table, m = reference.cost_table(query, recording, cost), len(recording)
    stretches = [(a, b) for a in range(m) for b in range(a + 1, m + 1)]
    values = [reference.value_and_alignment(table[:, a:b], 0, **options)[0] for a, b in stretches]
    found = []
    for value, (a, b) in sorted(zip(values, stretches, strict=True)):
        if value < math.inf and all(b <= start or stop <= a for _, start, stop in found):
            found.append((value.item(), a, b))
    return found


@given(
    st.integers(0, 1000),
    st.integers(1, 5),
    st.integers(1, 30),
    st.sampled_from(["sqeuclidean", "cosine"]),
    st.sampled_from(
        [None, softdtw.Steps((0, math.inf, 0)), softdtw.Steps((0, 2, 0.01), (2, 1, 0.1))]
    ),
)
def test_each_match_is_the_best_of_what_is_left(device, monkeypatch, seed, n, m, cost, steps):
    monkeypatch.setattr(search, "_BLOCK", 4)
    torch.manual_seed(seed)
    query, recording = (torch.randn(k, 2, dtype=torch.float64) for k in (n, m))
    options = {"warp_penalty": 0.05, "steps": steps}
    expected = greedy(query, recording, cost, **options)
    found = softdtw.find(query.to(device), recording.to(device), 99, cost=cost, **options)
    assert [*zip(found.starts.tolist(), found.stops.tolist(), strict=True)] == [
        k[1:] for k in expected
    ]
    assert found.values.tolist() == pytest.approx([each[0] for each in expected])


def planted(device="cpu"):
    """A query, and a recording that holds it as it is, at half the speed, and with noise."""
    query, recording = torch.randn(20, 3), 3 + torch.randn(600, 3)
    recording[50:70], recording[400:440] = query, query.repeat_interleave(2, 0)
    recording[70:90] = query + 0.1 * torch.randn(20, 3)
    return query.to(device), recording.to(device)


@pytest.mark.parametrize(
    "options", [{}, {"gamma": 0.1}, {"cost": lambda x, y: torch.cdist(x, y) ** 2}]
)
@pytest.mark.parametrize("scale", [1.0, 1e-3])
def test_planted_matches_by_count_and_by_threshold(backend, options, scale):
    query, recording = (scale * each for each in planted(backend))
    options = {k: v * scale**2 if k == "gamma" else v for k, v in options.items()}
    values, starts, stops = softdtw.find(query, recording, 4, **options)
    assert starts[:3].tolist() == [50, 70, 401] and stops[:3].tolist() == [70, 90, 439]
    below = softdtw.find(query, recording, threshold=values[2:].mean().item(), **options)
    assert_close(tuple(below), (values[:3], starts[:3], stops[:3]))
    assert len(softdtw.find(query, recording, **options).values) == 1
    assert len(softdtw.find(query, recording, threshold=-99.0, **options).starts) == 0


def test_values_are_differentiable():
    found = value_and_gradients(
        lambda x, y: softdtw.find(x, y, 2, warp_penalty=1).values, *planted()
    )
    torch.manual_seed(0)
    expected = value_and_gradients(
        lambda x, y: softdtw.dtw(x, [y[50:70], y[70:90]], warp_penalty=1), *planted()
    )
    assert_close(found, expected)


def test_by_default_spoken_digits_do_not_collapse(data):
    from benchmarks.search import collapsed_matches

    collapsed, _, count = collapsed_matches(data / "fsdd")
    assert collapsed <= count // 20


def test_memory_is_linear_in_the_recording():
    query, recording = torch.randn(500), torch.randn(200_000)
    softdtw.find(query[:5], recording[:50], 2)
    assert peak_megabytes(lambda: softdtw.find(query, recording, 5)) < 60  # a table takes 400


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"threshold": math.nan}, "threshold must be"),
        ({"query": torch.zeros(2, 3, 1)}, "one query and one recording"),
        ({"recording": torch.tensor([0, math.nan, 0])}, "recording is not finite at step 1"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        softdtw.find(**{"query": torch.zeros(3), "recording": torch.zeros(9), **arguments})
