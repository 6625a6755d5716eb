import csv
import json
import shutil
from pathlib import Path

import pytest
import torch

pytest.importorskip("lightning")
pytest.importorskip("jsonargparse")

from experiments.runner import Runner, unwrapped
from tests.support.toy_experiment import Line, Points

CONFIG = """
model: tests.support.toy_experiment.Line
data: tests.support.toy_experiment.Points
checkpoint_every: 10
trainer: {max_steps: 25, enable_progress_bar: false}
"""
FIRST = Path("runs/toy/0")
RESULTS = ("metrics.csv", "results.json")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("toy.yaml").write_text(CONFIG)


def fit(*args):
    return Runner(["fit", "--config", "toy.yaml", *args])


def resume(*args):
    return Runner(["fit", "--ckpt_path", str(FIRST / "last.ckpt"), *args])


def outcome(run):
    return [(run.folder / name).read_text() for name in RESULTS]


def rows(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def fit_until_killed(monkeypatch, *args):
    def die(self, *_):
        if self.global_step == 17:
            raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Line, "on_train_batch_start", die)
        fit(*args)


def test_a_run_writes_its_folder():
    run = fit()
    assert run.folder == FIRST
    files = {"config.yaml", "last.ckpt", "picture.png", *RESULTS}
    assert {file.name for file in FIRST.iterdir()} == files
    assert [int(row["step"]) for row in rows(FIRST)] == list(range(1, 26))
    assert len({row["noise"] for row in rows(FIRST)}) == 25
    assert float(rows(FIRST)[-1]["loss"]) < float(rows(FIRST)[0]["loss"]) / 5
    assert json.loads((FIRST / "results.json").read_text()) == run.results
    checkpoint = torch.load(FIRST / "last.ckpt", weights_only=True)
    assert (checkpoint["format_version"], checkpoint["global_step"]) == (1, 25)
    assert run.model.device.type == ("cuda" if torch.cuda.is_available() else "cpu")


def test_the_seed_fixes_the_result_and_each_run_has_its_own_folder():
    first, other = fit("--seed_everything=3"), fit("--seed_everything=4")
    again = Runner(["fit", "--config", str(FIRST / "config.yaml")])
    assert len({first.folder, other.folder, again.folder}) == 3
    assert outcome(first) == outcome(again) != outcome(other)


@pytest.mark.parametrize("parts", [1, 2])
def test_a_killed_run_resumes_to_the_same_result(monkeypatch, parts):
    options = ["--model.learning_rate=0.2", f"--trainer.accumulate_grad_batches={parts}"]
    fit_until_killed(monkeypatch, *options)
    assert len(rows(FIRST)) == 10
    resumed, unbroken = resume(), fit(*options)
    assert resumed.folder == FIRST
    assert outcome(resumed) == outcome(unbroken)
    assert torch.equal(resumed.model.line.weight, unbroken.model.line.weight)


def test_a_run_stopped_by_the_clock_resumes_to_the_same_result(monkeypatch):
    steps = []
    monkeypatch.setattr(Line, "on_train_batch_start", lambda *_: steps.append(1))
    monkeypatch.setattr("lightning.pytorch.callbacks.Timer.time_elapsed", lambda *_: len(steps))
    fit("--trainer.max_time=00:00:00:13")
    assert len(rows(FIRST)) == 13
    assert outcome(resume()) == outcome(fit())


def test_conflicts_with_the_checkpoint_are_refused_and_trainer_options_obeyed():
    finished = outcome(fit("--model.learning_rate=0.2"))
    for option, message in [
        ("--model.learning_rate=0.3", "model.learning_rate is 0.3 here but 0.2 in the checkpoint"),
        ("--data.path=other.pt", "data.path is 'other.pt' here but None"),
        ("--seed_everything=1", "seed_everything is 1 here but 0"),
        ("--trainer.max_steps=5", "less than the checkpoint's 25 steps"),
    ]:
        with pytest.raises(SystemExit, match=message):
            resume(option)
    assert outcome(resume("--config", "toy.yaml")) == finished
    resume("--trainer.max_steps=32")
    assert [int(row["step"]) for row in rows(FIRST)] == list(range(1, 33))


def test_resuming_on_changed_data_is_refused():
    torch.save(torch.randn(9, 3), "points.pt")
    fit("--data.path=points.pt")
    resume("--trainer.max_steps=26")
    torch.save(torch.randn(9, 3), "points.pt")
    with pytest.raises(SystemExit, match=r"points\.pt has changed"):
        resume("--trainer.max_steps=27")


def test_an_ambiguous_table_names_an_option_that_the_experiment_has():
    Path("table.csv").write_text("a,b,c\n1.5,2.5,3.1\n1.1,2.2,3.3\n")
    config = Path(__file__).parents[2] / "configs" / "barycenter.yaml"
    command = ["fit", f"--config={config}", "--data.path=table.csv", "--trainer.max_steps=1"]
    with pytest.raises(SystemExit, match=r"^error: table\.csv: .*--data\.reading\.layout columns"):
        Runner(command)
    command += ["--data.reading.layout", "columns"]
    Path("table.csv").write_text("a,b,c\n1.5,,3.1\n1.1,2.2,3.3\n")
    with pytest.raises(SystemExit, match=r"--data\.reading\.interpolate true"):
        Runner(command)
    assert len(Runner([*command, "--data.reading.interpolate", "true"]).datamodule.series) == 3


def test_old_results_are_never_overwritten(monkeypatch):
    fit_until_killed(monkeypatch)
    shutil.copy(FIRST / "last.ckpt", FIRST / "early.ckpt")
    before = (FIRST / "last.ckpt").read_bytes()
    with pytest.raises(SystemExit, match="not empty"):
        fit(f"--run_dir={FIRST}")
    assert fit(f"--ckpt_path={FIRST}/early.ckpt").folder != FIRST
    assert resume("--run_dir=branch").folder == Path("branch")
    assert (FIRST / "last.ckpt").read_bytes() == before


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(FloatingPointError, match="at step 2"):
        fit("--model.learning_rate=1e30")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "damaged"),
        (b"some text", "damaged"),
        ({"format_version": 1, "config": Path("an object")}, "plain data"),
        ({"format_version": 2}, "format version 2"),
    ],
)
def test_bad_checkpoints_are_refused(content, message):
    if isinstance(content, bytes):
        Path("bad.ckpt").write_bytes(content)
    elif content:
        torch.save(content, "bad.ckpt")
    with pytest.raises(SystemExit, match=message):
        fit("--ckpt_path=bad.ckpt")


def test_jsonargparse_wraps_a_class_error_in_the_words_that_the_runner_knows(monkeypatch):
    refusal = ValueError("no good")

    def refuse(*_):
        raise refusal

    monkeypatch.setattr(Points.__base__, "__init__", refuse)
    with pytest.raises(SystemExit) as caught:
        fit()
    wrapper = caught.value.__context__
    assert unwrapped(wrapper) is refusal, f"update runner.unwrapped for: {wrapper}"


def test_lightning_does_not_lay_stored_hyperparameters_over_the_config():
    fit("--trainer.max_steps=2")
    checkpoint = torch.load(FIRST / "last.ckpt")
    torch.save({**checkpoint, "hyper_parameters": {"learning_rate": 9.0}}, FIRST / "last.ckpt")
    assert resume("--trainer.max_steps=3").model.learning_rate != 9


def test_a_missing_data_file_is_named_and_leaves_no_run():
    with pytest.raises(SystemExit, match=r"^error: [^\n]*absent\.pt.$"):
        fit("--data.path=absent.pt")
    assert not Path("runs").exists()
