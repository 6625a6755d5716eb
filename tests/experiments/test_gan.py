import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

pytest.importorskip("lightning")
pytest.importorskip("jsonargparse")

import yaml

import softdtw
from experiments.base import reseed
from experiments.curves import resample, rotate_randomly, standardize
from experiments.gan import costs, sample
from experiments.gan.data import Trajectories, generated_digits
from experiments.gan.model import GAN
from experiments.gan.quality import dtw_in_any_pose, quality
from experiments.runner import Runner
from experiments.tables import CONFIGS, fit
from tests.support.brief_runs import brief_run, brief_run_on

SMALL = ["--model.codes=24", "--data.batch_size=32", "--data.length=12"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def digits():
    torch.manual_seed(0)
    curves, labels = generated_digits(600)
    return standardize(resample(curves, 16)), labels


@pytest.fixture
def small(digits):
    """Options for a quick run on a small file of the user's."""
    np.save("curves.npy", digits[0][:60].numpy())
    return [*SMALL, "--data.path=curves.npy"]


@pytest.mark.parametrize(
    "command",
    [["gan"], ["gan-critic"], ["gan-gromov"], ["gan", "--model.cost=euclidean"]],
    ids=" ".join,
)
def test_the_loss_falls_on_generated_data(command, monkeypatch):
    monkeypatch.setattr("experiments.gan.data.GENERATED", 150)
    run = fit(command[0], 0, *SMALL, "--trainer.max_steps=40", *command[1:])
    losses = torch.tensor([row["loss"] for row in run.recorder.rows])
    assert losses[-5:].mean() < 0.7 * losses[:2].mean()
    assert run.results["shape_error"] < 0.4 and run.results["roughness"] < 1.2
    assert (run.folder / "picture.png").stat().st_size > 10_000


@pytest.mark.parametrize("config", ["gan", "gan-critic", "gan-gromov"])
def test_config_runs_on_an_accelerator(accelerator, config, small, tmp_path):
    run = brief_run_on(accelerator, config, tmp_path, 2, *small)
    expected = brief_run(config, tmp_path, 2, *small, "--trainer.accelerator=cpu")
    assert run.recorder.rows == [pytest.approx(row, rel=0.02) for row in expected.recorder.rows]
    assert run.results.keys() == expected.results.keys()


@pytest.mark.parametrize("config", ["gan", "gan-critic"])
def test_the_configs_price_curves_by_the_default_loss(config, digits):
    options = yaml.safe_load((CONFIGS / f"{config}.yaml").read_text("utf-8"))["model"]["init_args"]
    xs, ys = digits[0][:8].chunk(2)
    expected = softdtw.nn.SoftDTWLoss(reduction="none", divide_by_length=True)(xs, ys).sqrt()
    torch.testing.assert_close(GAN(**options).distances(xs, ys).diag(), expected, rtol=0, atol=1e-3)


def test_a_killed_run_with_a_critic_resumes_to_the_same_result(small, monkeypatch):
    options = [*small, "--trainer.max_steps=6", "--checkpoint_every=3"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(GAN, "on_after_backward", lambda self: 1 / (self.global_step - 4))
        fit("gan-critic", 1, *options, "--run_dir=killed")
    resumed = Runner(["fit", "--ckpt_path=killed/last.ckpt"])
    unbroken = fit("gan-critic", 1, *options)
    assert resumed.recorder.rows == unbroken.recorder.rows
    assert resumed.results == unbroken.results


def test_the_critic_raises_the_loss_and_the_generator_lowers_it(small, monkeypatch):
    before = {}

    def remember(self, _):
        before.update({each: (each.detach().clone(), each.grad) for each in self.parameters()})

    monkeypatch.setattr(GAN, "on_before_optimizer_step", remember)
    model = fit("gan-critic", 0, *small, "--trainer.max_steps=1").model

    def rise(network):
        changes = ((each, *before[each]) for each in network.parameters())
        return sum(((each - old.to(each)) * grad.to(each)).sum() for each, old, grad in changes)

    assert rise(model.generator) < 0 < rise(model.critic)


class Watched(GAN):
    """Leaves what each rank saw in its first step in a file."""

    def loss(self, *batches):
        self.seen = {"batches": [each.detach() for each in batches], "shapes": []}

        def watched(*args):
            matrix = costs.soft_dtw(*args)
            self.seen["shapes"].append(tuple(matrix.shape))
            return matrix

        costs.COSTS["soft_dtw"] = watched
        return super().loss(*batches)

    def on_before_optimizer_step(self, _):
        self.seen["weights"] = self.state_dict()
        self.seen["gradients"] = [each.grad for each in self.parameters()]
        torch.save(self.seen, f"rank{self.global_rank}.pt")


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_give_the_gradient_of_one(small):
    command = [sys.executable, "-m", "experiments", "fit", f"--config={CONFIGS}/gan-critic.yaml"]
    options = ["--model=tests.experiments.test_gan.Watched", "--trainer.max_steps=1", *small]
    devices = ["--trainer.accelerator=cpu", "--trainer.devices=2", "--trainer.strategy=ddp"]
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    environment = {**os.environ, **loopback, "PYTHONPATH": str(CONFIGS.parent)}
    subprocess.run([*command, *options, *devices], env=environment, check=True, timeout=900)
    assert [str(file) for file in Path("runs").glob("*/*/*.json")] == [
        "runs/gan-critic/0/results.json"
    ]
    ranks = [torch.load(f"rank{rank}.pt") for rank in range(2)]
    assert ranks[0]["shapes"] == ranks[1]["shapes"] == [(24, 64), (24, 48), (16, 32)]
    assert not any(map(torch.allclose, ranks[0]["batches"], ranks[1]["batches"]))

    torch.manual_seed(0)
    model = GAN(critic=True, codes=24, warp_penalty=0.3)
    model.build(data := Trajectories("curves.npy", length=12, batch_size=32))
    model.load_state_dict(ranks[0]["weights"])
    samples, others, halves = [], [], []
    for rank, seen in enumerate(ranks):  # draw each rank's noise again, to have its graph
        reseed(0, 0, rank, 0)
        data.batch()
        samples.append(model.generator.sample(24))
        others.append(model.generator.sample(24))
        halves.append(seen["batches"][2].chunk(2))
    real = torch.cat([each[half] for half in range(2) for each in halves])
    model.loss(torch.cat(samples), torch.cat(others), real).backward()
    for seen in ranks:
        for weight, gradient in zip(model.parameters(), seen["gradients"], strict=True):
            assert (gradient - weight.grad).norm() < 1e-3 * weight.grad.norm()


def test_samples_are_drawn_from_a_checkpoint_without_the_data(small, capsys):
    run = fit("gan", 0, *small, "--trainer.max_steps=2")
    Path("curves.npy").unlink()
    checkpoint = str(run.folder / "last.ckpt")
    sample.main([checkpoint, "samples.npy", "--count=7", "--seed=5"])
    torch.manual_seed(5)
    expected = run.model.cpu().generator.sample(7).detach()
    assert torch.equal(torch.tensor(np.load("samples.npy")), expected)
    sample.main([checkpoint, "samples.png", "--count=4"])
    assert Path("samples.png").read_bytes().startswith(b"\x89PNG")
    for arguments, message in [
        ([checkpoint, "samples.txt"], "must end in .npy"),
        ([checkpoint, "samples.npy", "--count=0"], "at least 1"),
        (["samples.png", "samples.npy"], "not a checkpoint"),
    ]:
        with pytest.raises(SystemExit):
            sample.main(arguments)
        assert message in capsys.readouterr().err


def test_the_judge_tells_fresh_curves_from_copies_scribbles_and_a_missing_class(digits):
    curves, labels = digits
    held_out, fresh, train = curves.chunk(3)

    def judged(samples, any_pose=False):
        return quality(samples, held_out, labels[:200], train, any_pose)

    good = judged(fresh)
    assert 0.4 < good["two_sample_accuracy"] < 0.6
    assert good["rarest_class_share"] > 0.8
    assert 0.8 < good["novelty"] < 1.25
    zigzag = 0.2 * (-1.0) ** torch.arange(16)[:, None]
    assert 0.9 < good["roughness"] < 1.1 and judged(fresh + zigzag)["roughness"] > 2
    assert judged(train)["novelty"] < 1e-6
    assert judged(fresh[labels[200:400] != 2].repeat(2, 1, 1))["rarest_class_share"] == 0
    turned = rotate_randomly(fresh)
    assert judged(turned)["two_sample_accuracy"] > 0.75
    assert judged(turned, any_pose=True)["shape_error"] <= good["shape_error"]


def test_pose_is_nothing_to_the_judge_or_to_the_gromov_cost(digits):
    xs, ys = digits[0][:8], digits[0][8:40]
    moved = rotate_randomly(xs) * torch.tensor([1.0, -1.0])
    assert dtw_in_any_pose(moved, xs).max() < 1e-8
    found = costs.gromov_dtw(moved, ys, warping := costs.Warping(0.1))
    torch.testing.assert_close(found, costs.gromov_dtw(xs, ys, warping), rtol=1e-2, atol=1e-3)
    search = {"gamma": 4 * 16 * 0.1, "rescale": False, "starts": 1, "max_iter": 1}
    solved = softdtw.pairwise(xs, ys, softdtw.gromov_dtw_divergence, **search) / 16**2
    assert (found.isclose(solved, rtol=1e-3, atol=1e-4).sum(1) >= 2).all()


def test_resampling_spaces_points_evenly_whatever_the_pauses():
    corner = torch.tensor([[0.0, 0], [0, 0], [0.5, 0], [3, 0], [3, 0], [3, 1], [3, 1]])
    expected = torch.tensor([[0.0, 0], [1, 0], [2, 0], [3, 0], [3, 1]])
    torch.testing.assert_close(resample(corner, 5), expected)
    assert not standardize(resample(torch.ones(3, 2), 5)).any()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("wide.npy", np.ones((9, 5, 3)), "2 features"),
        ("few.npy", np.ones((2, 5, 2)), "at least 6"),
        ("text.tar.gz", "text", "not an archive"),
        ("text.mat", "text", "not a MATLAB file"),
    ],
)
def test_unfit_files_are_refused(name, content, message):
    if isinstance(content, str):
        Path(name).write_text(content)
    else:
        np.save(name, content)
    with pytest.raises(ValueError, match=message):
        Trajectories(name)


@pytest.mark.parametrize(
    ("file", "count", "classes"),
    [
        ("mnist_strokes/test-padded-leading.tar.gz", 10_000, 10),
        ("character_trajectories/trajectories_train.mat", 1429, 20),
    ],
)
def test_real_files_are_read_with_their_labels(data, file, count, classes):
    found = Trajectories(str(data / file))
    curves, labels = found.held_out, found.held_out_labels
    assert (len(found.train) + len(curves), len(labels.unique())) == (count, classes)
    nearest = softdtw.nearest_neighbors(curves[:100], curves[100:])[1][:, 0]
    assert (labels[100:][nearest] == labels[:100]).float().mean() > 0.7
