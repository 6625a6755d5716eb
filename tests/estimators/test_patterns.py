import datetime

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("sklearn")

from sklearn.model_selection import cross_val_score

from softdtw.estimators import PatternClassifier, Recording
from softdtw.estimators.patterns.discovery import most_telling
from softdtw.estimators.patterns.recordings import as_inputs
from softdtw.estimators.patterns.views import Scale, View

small_search = pytest.mark.usefixtures("small_search")


def spikes(count, length=40, features=1):
    """Noise with a spike up or down in its last feature; the labels, and the spikes' places."""
    series, places = 0.2 * torch.randn(count, length, features), torch.randint(length - 3, (count,))
    for k, place in enumerate(places):
        series[k, place : place + 3, -1] += 3 - 6 * (k % 2)
    return series, ["up", "down"] * (count // 2), places.tolist()


def test_explanations_point_at_what_decides_the_class():
    model = PatternClassifier(10, max_iter=15).fit(*spikes(20, 100, features=3)[:2])
    series, labels, places = spikes(20, 100, features=3)
    explanations = model.explain(series)
    assert [why.label for why in explanations] == labels == model.predict(series).tolist()
    np.testing.assert_allclose(
        [x.probability for x in explanations], model.predict_proba(series).max(1)
    )
    for why, place in zip(explanations, places, strict=True):
        start, stop = why.stretches[0]
        assert start < place + 3 and place < stop and stop - start < 50 and why.features[0] == 2
        assert why.evidence.shape == (100,) and why.evidence[place + 1] > 2 * why.evidence.mean()


@small_search
def test_detail_of_one_step_in_a_long_series_is_seen():
    def ripples(count):  # of period 2 or 4, which any averaging over four steps erases
        waves = torch.tensor([[1.0, -1, 1, -1], [1, 1, -1, -1]]).repeat(count // 2, 150)
        return waves + 0.3 * torch.randn(count, 600), [2, 4] * (count // 2)

    train, test = ripples(10), ripples(30)
    assert PatternClassifier(4, max_iter=10).fit(*train).score(*test) == 1
    coarse = PatternClassifier(20, max_iter=1, resolution=150).fit(*train)
    assert min(view["stride"] for view in coarse.layout()["views"]) == 4


@small_search
def test_units_offsets_and_constant_features_change_nothing():
    series, labels, _ = spikes(12)
    expected = PatternClassifier(4, max_iter=5).fit(series, labels).predict_proba(series)
    constant = torch.full_like(series, 0.1)
    for other in (series.double() * 1e-30, series.double() + 1e6, torch.cat([constant, series], 2)):
        found = PatternClassifier(4, max_iter=5).fit(other, labels).predict_proba(other)
        np.testing.assert_allclose(found, expected, atol=1e-3)


@small_search
def test_series_whose_sizes_span_orders_of_magnitude():
    def scaled(count):  # the spike's sign matters, and so does a band of sizes
        series, labels, _ = spikes(count)
        powers = np.resize([-4, -4, 0, 0, 4, 4], count)
        labels = [f"{label} {power == 0}" for label, power in zip(labels, powers, strict=True)]
        return series * torch.tensor(10.0**powers)[:, None, None], labels

    model = PatternClassifier(5, max_iter=30).fit(*scaled(48))
    assert model.score(*scaled(48)) > 0.9
    assert np.isfinite(model.predict_proba([np.zeros(40), 1e100 * np.arange(40.0)])).all()


@small_search
def test_fit_needs_no_gradient_mode_and_leaves_the_global_generator():
    series, labels, _ = spikes(8)
    state = torch.get_rng_state()
    expected = PatternClassifier(3, max_iter=3).fit(series, labels).predict_proba(series)
    assert torch.equal(state, torch.get_rng_state())
    with torch.inference_mode():
        found = PatternClassifier(3, max_iter=3).fit(series, labels).predict_proba(series)
    assert (found == expected).all()


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.integers(1, 6))
def test_a_view_of_a_padded_batch_is_that_of_each_series(lengths, stride):
    series = [np.random.default_rng(each).normal(size=each) for each in lengths]
    view = View(stride, False, ("level", "slope", "roughness", "position"), (0,))
    values, counts = Scale(as_inputs(series, []), stride).channels(view)
    for x, found, count in zip(series, values, counts, strict=True):
        level, moves = (
            np.array([each[k : k + stride].mean() for k in range(0, len(x), stride)])
            for each in (x, abs(np.diff(x, prepend=x[0])))
        )
        padded = np.pad(level, 1, "edge")
        expected = level, padded[2:] - padded[:-2], moves**0.5, np.linspace(0, 1, len(level))
        np.testing.assert_allclose(found[:count], np.stack(expected, 1), atol=1e-12)


def test_selection_passes_over_noise_and_repeats():
    targets, similarities = torch.arange(60) % 2, torch.randn(60, 30)
    similarities[:, 3] += 3 * (targets == 0)
    similarities[:, 4] = 2 * similarities[:, 3]
    similarities[:, 5] += 2 * (targets == 0)
    first, second, third = most_telling(similarities, targets, 3, torch.zeros(30))[:3]
    assert {first.candidate, second.candidate} == {3, 5}
    assert first.importance == 1 and third.importance < 0.2


def alarms(count):
    """A spike follows "open" or "close"; the other happens elsewhere. Times are in seconds."""
    recordings, labels = [], ["open", "close"] * (count // 2)
    for label in labels:
        near, far = (5 + 20 * torch.randperm(3)[:2] + torch.randint(8, (2,))).tolist()
        series, other = 0.2 * torch.randn(64), "close" if label == "open" else "open"
        series[near + 1 : near + 4] += 3
        log = [
            (1003 + 10 * far, other),
            (1003 + 10 * near, label),
            (1000 + 630 * float(torch.rand(())), "ping"),
        ]
        recordings.append(Recording(series, log, times=1000 + 10 * np.arange(64)))
    return recordings, labels


def test_a_class_that_rests_on_numbers_and_events_names_its_event():
    model = PatternClassifier(8, max_iter=15).fit(*alarms(24))
    recordings, labels = alarms(20)
    recordings[0].events.append((1000, "never seen"))
    assert model.event_names_ == ["close", "open", "ping"]
    for why, recording, label in zip(model.explain(recordings), recordings, labels, strict=True):
        assert why.label == label and why.events
        assert set(why.events) <= set(recording.events[:2])  # one had a spike, the other had none
    with pytest.raises(TypeError, match="fit was given events"):
        model.predict([each.values for each in recordings])


@small_search
def test_the_order_of_events_alone_is_learned_under_cross_validation():
    starts = torch.randint(30, (24,)).tolist()
    labels = ["ab", "ba"] * 12
    recordings = [
        Recording(np.zeros(40), [(start, order[0]), (start + 3.5, order[1])])
        for start, order in zip(starts, labels, strict=True)
    ]
    assert min(cross_val_score(PatternClassifier(4, max_iter=10), recordings, labels, cv=2)) == 1


def test_events_fall_in_the_step_that_began_before_them():
    noon, minute = datetime.datetime(2020, 1, 1, 12), datetime.timedelta(minutes=1)
    dates = [noon + k * minute for k in (0, 1, 5)]
    log = [(noon + 4.9 * minute, "b"), (noon, "a"), (noon + 6 * minute, "new")]
    recordings = [
        Recording([0, 1, 2], log, dates),
        Recording([0, 1, 2], log, np.array(dates, "datetime64[s]")),
        Recording([0, 1, 2], [(1.9, "b"), (0, "a"), (2.5, "new")]),
    ]
    inputs = as_inputs(recordings, ["a", "b"])
    assert inputs.event_steps.tolist() == [[1, 0, 2]] * 3
    assert inputs.event_codes.tolist() == [[1, 0, -1]] * 3


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (Recording([0, 1], [(90, "a")]), r"X\[1\]: the event 'a' at 90 lies outside"),
        (Recording([0, 1], [(np.nan, "a")]), "lies outside"),
        (Recording([0, 1], [("a", 1)]), "cannot be compared"),
        (Recording([0, 1], ["start"]), r"\(time, name\) pairs"),
        (Recording([0, 1], [(1, "a")], times=[2, 1]), "times must rise"),
        (Recording([0, 1], [(1, "a")], times=[0, 1, 2]), "one time for each"),
        ([0, 1], "mixes recordings"),
    ],
)
def test_bad_logs_are_named(second, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PatternClassifier().fit([Recording([0, 1]), second], [0, 1])


@pytest.mark.parametrize(
    "option", [{"patterns_per_class": 0}, {"gamma": -1}, {"batch_size": 1}, {"max_iter": 2.5}]
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        PatternClassifier(**option).fit(*spikes(4)[:2])
