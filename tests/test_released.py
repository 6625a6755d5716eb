"""What users stored with release 0.1.0 still opens. That release wrote the files in `RELEASED`."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import softdtw
from tests.support.brief_runs import needs_lightning

RELEASED = Path(__file__).parent / "support" / "released" / "0.1.0"
EXPERIMENTS = pytest.mark.parametrize("name", ["barycenter", "gan", "imitation", "patterns"])
MOVED = {  # the weights that a migration gives another name
    ("patterns", "embedding.patterns"): "network.groups.0.embedding.patterns",
    ("patterns", "linear.weight"): "network.linear.weight",
    ("patterns", "linear.bias"): "network.linear.bias",
}


def unpickled(name):
    return torch.load(RELEASED / name, weights_only=False)


def test_pickled_modules_give_the_values_that_they_gave():
    stored = unpickled("modules.pt")
    x, y = stored["inputs"]
    for name, (loss, value, state) in stored["losses"].items():
        loss.load_state_dict(state)
        assert_close(loss(x, y), value, rtol=1e-4, atol=1e-4, msg=name)
        assert repr(loss).startswith(type(loss).__name__)
    embedding, value = stored["embedding"]
    assert_close(embedding(x), value)


def test_pickled_results_and_functions_open():
    stored = unpickled("results.pt")
    assert stored["kmeans"].centers.shape == (2, 12, 2)
    assert stored["gromov_barycenter"].distances.shape == (12, 12)
    assert stored["gromov_alignment"].alignment.shape == (3, 12, 10)
    assert stored["read"].names == ["north", "south"]
    for name, function in stored["functions"].items():
        assert function is getattr(softdtw, name)


def fit(folder, *options):
    from experiments.runner import Runner

    return Runner(["fit", f"--run_dir={folder}", "--trainer.enable_progress_bar=false", *options])


@needs_lightning
@EXPERIMENTS
def test_a_checkpoint_resumes(name, tmp_path):
    checkpoint = RELEASED / name / "last.ckpt"
    run = fit(tmp_path, f"--ckpt_path={checkpoint}", "--trainer.max_steps=3")
    stored = torch.load(checkpoint)
    assert run.recorder.rows[:2] == stored["metrics"] and len(run.recorder.rows) == 3
    weights = run.model.state_dict()
    for key, before in stored["state_dict"].items():  # one small step away
        if before.is_floating_point() and "running" not in key:
            assert_close(weights[MOVED.get((name, key), key)], before, rtol=0, atol=0.2, msg=key)


@needs_lightning
def test_a_patterns_checkpoint_labels_a_file_as_it_did(tmp_path, capsys):
    from experiments.patterns.data import LabelledSeries
    from experiments.patterns.predict import main

    test = LabelledSeries().test  # generated from seed 0, as the run's was
    rows = (",".join(map(str, each.values[:, 0].tolist())) for each in test.recordings)
    (tmp_path / "new.csv").write_text("\n".join(rows))
    main([str(RELEASED / "patterns"), str(tmp_path / "new.csv"), "--reading.layout=rows"])
    found = [row.split(",")[1] for row in capsys.readouterr().out.splitlines()[1:]]
    right = sum(own == label for own, label in zip(found, test.labels, strict=True))
    results = json.loads((RELEASED / "patterns" / "results.json").read_text())
    assert right / len(found) == pytest.approx(results["test_accuracy"])


@needs_lightning
@EXPERIMENTS
def test_a_config_runs(name, tmp_path):
    run = fit(tmp_path, f"--config={RELEASED / name / 'config.yaml'}")
    assert len(run.recorder.rows) == 2
    assert set(json.loads((RELEASED / name / "results.json").read_text())) <= set(run.results)
