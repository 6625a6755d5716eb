from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

pytest.importorskip("lightning")
pytest.importorskip("jsonargparse")

from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneOut, cross_val_score

import softdtw.files
from experiments.gan import sample
from experiments.gan.series import padded, quality, random_kernels
from experiments.gan.series.data import SeriesSet, labelled, ringing
from experiments.gan.series.embedding import RoughnessEmbedding
from experiments.gan.series.model import LEAST_CODE_NOISE, SeriesGAN
from experiments.gan.series.table import baselines
from tests.support.brief_runs import brief_run, brief_run_on, check_learns_and_resumes


@pytest.fixture(autouse=True)
def in_empty_folder_with_a_quick_judge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(quality, "DRAWS", 1)
    monkeypatch.setattr(quality, "SAMPLES_PER_SERIES", 1)


def saved(series, labels=None):
    """The name of a file that holds these `[time, features]` arrays."""
    values = pad_sequence([*map(torch.as_tensor, series)], True, torch.nan).numpy()
    np.savez("series.npz", series=values, **({} if labels is None else {"labels": labels}))
    return "series.npz"


def built(path, **options):
    torch.manual_seed(0)
    data, model = SeriesSet(path, **options), SeriesGAN()
    model.build(data)
    return data, model


def test_it_learns_each_class_in_the_units_of_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.gan.series.data.GENERATED", 48)
    run = brief_run("gan-series", tmp_path, 120, "--data.batch_size=12")
    assert run.results["accuracy_dtw"] >= 0.8 and 0.7 < run.results["roughness"] < 1.3
    assert run.results["two_sample_accuracy"] <= 0.8 and 0.7 < run.results["novelty"] < 1.4
    assert run.datamodule.classes == ["soft", "stiff"]
    for label, period in enumerate([16, 8]):
        samples = run.model.generator.sample(20, label).series
        spectrum = sum(torch.fft.rfft(each[:, 0], 128).abs() for each in samples)
        assert 128 / spectrum.argmax() == pytest.approx(period, rel=0.2)
        swing, temperature = torch.cat(samples).T
        assert 5e-4 < swing.abs().max() < 3e-3 and 292 < temperature.mean() < 295
        lengths = {*map(len, samples)}
        assert len(lengths) > 5 and lengths <= {*range(40, 60)}


def test_a_run_resumes_and_its_samples_read_back_without_the_data(tmp_path, capsys):
    found = ringing(8)
    path = saved([each[: 20 + k] for k, each in enumerate(found.series)], found.labels)
    run = check_learns_and_resumes("gan-series", tmp_path, 16, f"--data.path={path}")
    Path(path).unlink()
    checkpoint = str(run.folder / "last.ckpt")
    torch.manual_seed(5)
    expected = run.model.cpu().generator.sample(7, 1).series
    for name in ("samples.npy", "samples.npz", "samples.csv"):
        sample.main([checkpoint, name, "--count=7", "--seed=5", "--label=stiff"])
        back = softdtw.files.read(name)
        assert_close([*map(torch.tensor, back.series)], expected, rtol=1e-12, atol=0)
        assert back.labels == (None if name == "samples.npy" else 7 * ["stiff"])
    sample.main([checkpoint, "samples.png", "--count=1"])
    assert Path("samples.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit):
        sample.main([checkpoint, "samples.npy", "--label=firm"])
    assert "its classes are soft, stiff" in capsys.readouterr().err


def test_config_runs_on_an_accelerator_with_time_stamps(accelerator, tmp_path):
    found = ringing(12)
    path = saved([each + np.array([0, 1.7e9]) for each in found.series], found.labels)
    run = brief_run_on(accelerator, "gan-series", tmp_path, 2, f"--data.path={path}")
    assert np.isfinite([*run.results.values()]).all() and 0.2 < run.results["roughness"] < 5
    for generator in (run.model.generator, sample.load_generator(run.folder / "last.ckpt")):
        stamps = torch.cat(generator.sample(6).series)[:, 1] - 1.7e9
        assert 288 < stamps.min() < stamps.max() < 300


def test_the_units_change_neither_the_loss_nor_the_samples():
    series, scale, offset = ringing(12).series, np.array([1e-9, 1e3]), np.array([52.5, 1.7e9])
    outcomes = []
    for version in (series, [each * 1e3 * scale + offset for each in series]):
        data, model = built(saved(version))
        outcomes.append((model.training_step(data.batch()), model.generator.sample(5).series))
    (loss, samples), (other_loss, others) = outcomes
    assert_close(other_loss, loss, rtol=1e-3, atol=0)
    back = [(each - torch.tensor(offset)) / torch.tensor(1e3 * scale) for each in others]
    assert_close(back, samples, rtol=1e-4, atol=1e-6)


AWKWARD = {
    "one step": lambda: [*np.random.randn(8, 1, 3)],
    "1 to 300 steps": lambda: [np.random.randn(n, 1) for n in (1, 2, 3, 300, 5, 9, 300, 40)],
    "all the same": lambda: 8 * [np.arange(10.0)[:, None]],
    "all constant": lambda: 8 * [np.full((5, 2), 0.1)],
    "one recording": lambda: [np.random.randn(200, 2).cumsum(0)],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_sets_give_finite_gradients_samples_and_results(name):
    np.random.seed(0)
    data, model = built(saved(AWKWARD[name]()))
    model.training_step(data.batch()).backward()
    assert all(each.grad.isfinite().all() for each in model.parameters())
    assert torch.cat(model.generator.sample(9).series).isfinite().all()
    results = model.evaluate(data)
    assert results and np.isfinite([*results.values()]).all()


def test_constants_counts_and_bounds_are_kept():
    counts = torch.poisson(torch.ones(8, 20)).double()
    series = torch.stack([counts, torch.full_like(counts, 0.1), torch.rand_like(counts)], 2)
    counts, constant, share = torch.cat(built(saved(series))[1].generator.sample(30).series).T
    assert counts.min() == 0 and counts.std() > 0.5 and torch.equal(counts, counts.round())
    assert (constant == 0.1).all() and 0 <= share.min() < share.max() <= 1


def test_the_codes_get_noise_only_while_samples_are_less_novel_than_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(SeriesGAN, "draw", lambda *_: sample.Figure((1, 1)))
    options = f"--data.path={saved(np.random.default_rng(0).normal(size=(6, 9, 1)))}"
    for novelty, noise in [(0, LEAST_CODE_NOISE), (9, 1)]:
        run = brief_run("gan-series", tmp_path, 20, options, f"--model.novelty={novelty}")
        assert run.recorder.rows[-1]["code_noise"] == pytest.approx(noise)


def test_labels_are_classes_unless_turned_off_or_nearly_all_different():
    series = np.random.default_rng(0).normal(size=(16, 5, 1))
    data = SeriesSet(saved(series, 8 * ["a", "b"]))
    assert data.classes == ["a", "b"]
    assert data.train.labels.bincount().tolist() == [6, 6]
    assert data.held_out.labels.bincount().tolist() == [2, 2]
    assert len({float(each[0, 0]) for each in data.train.series + data.held_out.series}) == 16
    assert SeriesSet("series.npz", conditional=False).classes == []
    assert SeriesSet(saved(series, np.arange(16) / 3)).classes == []
    data, model = built("series.npz", hold_out=False)
    assert len(data.train.series) == 16 and model.evaluate(data) == {}


def test_a_folder_holds_out_its_test_file():
    series = np.zeros((6, 4, 2))
    np.savez("Set_TRAIN.npz", series=series, labels=3 * ["a", "b"])
    np.savez("Set_TEST.npz", series=series[:2], labels=["b", "c"])
    data = SeriesSet(".")
    assert len(data.train.series) == 6 and data.held_out.labels.tolist() == [1, -1]
    np.savez("Set_TEST.npz", series=series[..., :1])
    with pytest.raises(ValueError, match="2 features, test series 1"):
        SeriesSet(".")
    with pytest.raises(ValueError, match="give the training file"):
        SeriesSet(".", reading={"labels": "y_train.txt"})
    for part, header in {"TRAIN": "id,step,x,y", "TEST": "id,step,y,x"}.items():
        Path(f"Swapped_{part}.csv").write_text(f"{header}\na,0,.5,2\na,1,.1,7\nb,0,.3,1\nb,1,.9,4")
    with pytest.raises(ValueError, match=r"test ones \['y', 'x'\]"):
        SeriesSet(".", reading={"name": "Swapped"})


def test_a_recording_is_cut_into_windows_unless_it_is_too_short():
    data = SeriesSet(saved([np.arange(65.0)[:, None]]), hold_out=False, window=10)
    assert torch.stack(data.train.series).flatten().tolist() == [*range(60)]
    with pytest.raises(ValueError, match="too small to learn from"):
        SeriesSet(saved([np.ones((9, 1))]))


def test_a_few_columns_are_features_and_a_few_ids_are_recordings():
    values = np.random.default_rng(0).normal(size=(60, 2))
    table = pd.DataFrame(values, pd.date_range("2020", periods=60, name="date"), ["sun", "$_^$"])
    table.to_csv("weather.csv")
    data, model = built("weather.csv", window=10, hold_out=False)
    assert data.features == ["sun", "$_^$"]
    assert_close(torch.cat(data.train.series), torch.tensor(values))
    model.draw(data).savefig("names_stay_text.png", dpi=20)
    table.assign(id=30 * ["a"] + 30 * ["b"]).to_csv("towns.csv")
    assert torch.stack(SeriesSet("towns.csv", False, window=7).train.series).shape == (8, 7, 2)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(1, 12))
def test_padded_operations_match_those_on_each_series_alone(lengths, steps):
    series = [torch.randn(n, 2, dtype=torch.float64) for n in lengths]
    values, lengths = pad_sequence(series, True, 99.0), torch.tensor(lengths)
    shapes, means, deviations = padded.standardized(values, lengths)
    parts, evenly = (f(values, lengths, steps) for f in (padded.window_means, padded.stretched))
    bends, counts = padded.second_differences(values, lengths)
    for k, each in enumerate(series):
        assert_close(deviations[k], each.std(0, correction=0))
        assert_close((shapes[k] * deviations[k] + means[k])[: len(each)], each)
        exact = each.repeat_interleave(steps, 0).view(steps, -1, 2).mean(1)
        assert_close(parts[k], exact, rtol=0, atol=1e-3)
        exact = torch.nn.functional.interpolate(each.T[None], steps, mode="linear")[0].T
        assert_close(evenly[k], exact, rtol=0, atol=1e-3)
        exact = each.diff(2, 0) if len(each) > 2 else torch.zeros_like(each[:1])
        assert_close(bends[k, : counts[k]], exact)


def test_the_embedding_of_long_series_shows_detail_that_averaging_hides():
    steps, lengths = torch.arange(1024.0)[None, :, None], torch.tensor([1024])
    smooth = (steps / 100).sin()
    embedding = RoughnessEmbedding(smooth, lengths, unit=1.0)
    difference = embedding(smooth + (torch.pi * steps / 4).sin() / 10, lengths)
    difference -= embedding(smooth, lengths)
    assert difference.shape == (1, 128, 5)
    assert difference[..., 0].abs().max() < 1e-4 and difference[..., 1:4].min() > 0.1


def test_the_judge_tells_fresh_series_from_copies_smooth_ones_and_wrong_classes():
    train, held_out, fresh = (labelled(ringing(60), ["soft", "stiff"]) for _ in range(3))

    def judged(source):
        return quality.quality(source, train, held_out)

    good = judged(lambda indices: fresh.select(indices).series)
    assert 0.35 < good["two_sample_accuracy"] < 0.65 and 0.35 < good["two_sample_ridge"] < 0.65
    assert 0.85 < good["roughness"] < 1.15 and 0.75 < good["novelty"] < 1.3
    assert good["accuracy_dtw"] > 0.8 and good["accuracy_ridge"] > 0.9
    assert judged(baselines(train)["Training series"])["novelty"] < 1e-6
    bad = judged(lambda indices: [x.unfold(0, 4, 1).mean(2) for x in fresh.select(indices ^ 1)[0]])
    assert bad["roughness"] < 0.7 and bad["two_sample_ridge"] > 0.8 and bad["accuracy_ridge"] < 0.3


def test_the_leave_one_out_formula_agrees_with_refitting():
    rows = torch.randn(30, 40) / 30 + torch.arange(30)[:, None] / 900
    ridge = RidgeClassifier(30 * random_kernels.RIDGE, fit_intercept=False)
    scores = cross_val_score(ridge, rows, np.arange(30) < 15, cv=LeaveOneOut())
    assert random_kernels.ridge_two_sample_accuracy(*rows.chunk(2)) == pytest.approx(scores.mean())
