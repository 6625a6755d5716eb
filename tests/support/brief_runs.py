"""Short runs of the shipped configs, in this process."""

import shutil
from importlib.util import find_spec
from unittest import mock

import pytest
import torch

needs_lightning = pytest.mark.skipif(
    not all(map(find_spec, ["lightning", "jsonargparse", "matplotlib", "scipy", "sklearn"])),
    reason="needs the experiments extra",
)


def brief_run(config, folder, steps, *options):
    from experiments.tables import fit

    return fit(
        config, 0, f"--trainer.max_steps={steps}", f"--trainer.default_root_dir={folder}", *options
    )


def brief_run_on(device, config, folder, steps, *options):
    """`brief_run` on a device of the `accelerator` fixture. Lightning cannot see a pretend MPS."""
    has_mps = "lightning.fabric.accelerators.MPSAccelerator.is_available"
    with mock.patch(has_mps, return_value=device.type == "mps"):
        run = brief_run(config, folder, steps, f"--trainer.accelerator={device.type}", *options)
    assert run.trainer.strategy.root_device.type == device.type
    return run


def check_learns_and_resumes(config, folder, steps, *options):
    """The loss falls, and a run resumed from the checkpoint halfway ends in the same state."""
    from experiments.records import Recorder
    from experiments.runner import Runner

    halfway, save = folder / "halfway.ckpt", Recorder.save

    def keep_the_first(recorder, trainer):
        save(recorder, trainer)
        if not halfway.exists():
            shutil.copy(recorder.folder / "last.ckpt", halfway)

    with mock.patch.object(Recorder, "save", keep_the_first):
        whole = brief_run(config, folder, steps, f"--checkpoint_every={steps // 2}", *options)
    losses = [row["loss"] for row in whole.recorder.rows]
    assert max(losses[-2:]) < min(losses[:2])
    assert (whole.folder / "picture.png").stat().st_size > 5000

    assert torch.load(halfway)["global_step"] == steps // 2
    with mock.patch.object(type(whole.model), "draw") as draw:  # drawing twice only takes time
        draw.return_value.savefig = lambda file: file.touch()
        resumed = Runner(["fit", f"--ckpt_path={halfway}", f"--run_dir={folder / 'resumed'}"])
    assert resumed.recorder.rows == whole.recorder.rows and resumed.results == whole.results
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
    return whole
