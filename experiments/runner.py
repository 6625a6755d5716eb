"""The command line of every experiment."""

import argparse
import json
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from experiments.base import Data, Experiment, reseed
from experiments.records import (
    CHECKPOINT,
    Recorder,
    digest,
    numbered_folder,
    read_checkpoint,
    replacing,
)
from softdtw.files import FileError

FIXED_BY_CHECKPOINT = ("seed_everything", "model", "data")
HAS_GPU = torch.cuda.is_available()
TRAINER_DEFAULTS = {
    "accelerator": "auto" if HAS_GPU else "cpu",
    "deterministic": "warn" if HAS_GPU else None,
    "devices": 1,
    "default_root_dir": "runs",
    "logger": False,  # the Recorder keeps the metrics and the checkpoint
    "enable_checkpointing": False,
    "enable_model_summary": False,
}


class Runner(LightningCLI):
    """Trains an experiment and writes its folder. `Runner(["fit", ...])` does so from Python.

    Afterwards it has `model`, `datamodule`, `trainer`, `folder` and `results`.
    """

    model: Experiment
    datamodule: Data

    def __init__(self, args: list[str] | None = None) -> None:
        with warnings.catch_warnings():
            # Batches are a function of the step, so resuming within the epoch is exact.
            warnings.filterwarnings("ignore", "You're resuming from a checkpoint that ended")
            super().__init__(
                Experiment,
                Data,
                subclass_mode_model=True,
                subclass_mode_data=True,
                args=args,
                trainer_defaults=TRAINER_DEFAULTS,
                save_config_callback=None,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
                parser_kwargs={"prog": "python -m experiments"},
            )

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {"fit": LightningCLI.subcommands()["fit"] | {"weights_only"}}

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--seed_everything", type=int, default=0, help="Fixes the result.")
        parser.add_argument(
            "--run_dir", type=str | None, help="A new folder to write to; else runs/CONFIG/NUMBER."
        )
        parser.add_argument(
            "--checkpoint_every", type=int, default=100, help="Steps between checkpoints."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Parse the command line, on top of the checkpoint's config when resuming."""
        args = sys.argv[1:] if args is None else args
        peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        peek.add_argument("--ckpt_path")
        peek.add_argument("-c", "--config", action="append")
        given = peek.parse_known_args(args)[0]
        if given.ckpt_path:
            try:
                self.saved = read_checkpoint(given.ckpt_path)
            except (OSError, ValueError) as error:
                sys.exit(f"error: {error}")
            args = [args[0], "--config", json.dumps(self.saved["config"]), *args[1:]]
        self.name = Path(given.config[0]).stem if given.config else "run"
        self.config = parser.parse_args(args)
        if self.config.fit.ckpt_path != given.ckpt_path:
            sys.exit("error: give --ckpt_path on the command line, not in a config")
        self.settings = yaml.safe_load(parser.dump(self.config.clone()))["fit"]
        for key in ("ckpt_path", "run_dir"):  # they belong to one command, not to the run
            self.settings.pop(key, None)
        self.settings["trainer"].pop("max_time", None)  # or a resumed run would stop at once
        if self.config.fit.trainer.max_steps < 1 or self.config.fit.checkpoint_every < 1:
            sys.exit("error: trainer.max_steps and checkpoint_every must be at least 1")
        flat = flatten(self.settings)
        digests = digest(flat.get("data.path")) + digest(flat.get("data.reading.labels"))
        self.recorder = Recorder(self.settings, digests)
        self.trainer_defaults = {**self.trainer_defaults, "callbacks": [self.recorder]}
        if given.ckpt_path:
            self.refuse_conflicts()
        # Right after parsing, Lightning would lay a checkpoint's hyperparameters over the config.
        # The config has them already, so the checkpoint is held back until that is past.
        self.ckpt_path, self.config.fit.ckpt_path = given.ckpt_path, None

    def before_instantiate_classes(self) -> None:
        self.config.fit.ckpt_path = self.ckpt_path

    def refuse_conflicts(self) -> None:
        """Stop if the settings or the data differ from those of the checkpoint."""
        saved, asked = flatten(self.saved["config"]), flatten(self.settings)
        conflicts = [
            f"{key} is {asked.get(key)!r} here but {saved.get(key)!r} in the checkpoint"
            for key in {**saved, **asked}
            if key.startswith(FIXED_BY_CHECKPOINT) and saved.get(key) != asked.get(key)
        ]
        if not conflicts and self.saved["data_digest"] != self.recorder.data_digest:
            conflicts = [f"{asked['data.path']} has changed since the checkpoint, or is gone"]
        if (done := self.saved["global_step"]) > asked["trainer.max_steps"]:
            conflicts.append(f"trainer.max_steps is less than the checkpoint's {done} steps")
        if conflicts:
            sys.exit(
                f"error: {'; '.join(conflicts)}. "
                "Resume with the run's own settings and data, or leave out --ckpt_path."
            )

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
            self.datamodule.seed = self.config.fit.seed_everything
            self.model.build(self.datamodule)
        except (OSError, ValueError) as error:  # a bad file or option needs no traceback
            cause = unwrapped(error)
            if isinstance(cause, FileError):
                sys.exit(f"error: {cause.describe(reading_option)}")
            sys.exit(f"error: {cause}")

    def before_fit(self) -> None:
        if not self.trainer.is_global_zero:
            return
        try:
            self.recorder.start(self.choose_folder())
        except OSError as error:
            sys.exit(f"error: {error}")

    def choose_folder(self) -> Path:
        """The resumed run's own folder, or one that holds nothing to overwrite."""
        asked, checkpoint = self.config.fit.run_dir, Path(self.config.fit.ckpt_path or "")
        own = checkpoint.parent if checkpoint.name == CHECKPOINT else None
        if asked is None or (own and own.resolve() == Path(asked).resolve()):
            return own or numbered_folder(Path(self.trainer.default_root_dir, self.name))
        if Path(asked).exists() and any(Path(asked).iterdir()):
            raise FileExistsError(f"{asked} is not empty: name a new --run_dir, or resume its run")
        return Path(asked)

    def after_fit(self) -> None:
        self.folder = self.model.folder = self.recorder.folder
        if not self.trainer.is_global_zero:
            return
        self.model.to(self.trainer.strategy.root_device).eval()
        reseed(self.datamodule.seed)
        with torch.no_grad():
            self.results = self.model.evaluate(self.datamodule)
            with replacing(self.folder / "results.json") as file:
                file.write_text(json.dumps(self.results, indent=2) + "\n")
            with replacing(self.folder / "picture.png") as file:
                self.model.draw(self.datamodule).savefig(file)
        print(json.dumps(self.results, indent=2))


def reading_option(name: str, value: object) -> str:
    """How an experiment's command line spells an option of `softdtw.files.read`."""
    return f"--data.reading.{name} {'true' if value is True else value}"


def unwrapped(error: BaseException) -> BaseException:
    """The error that a class raised, out of the one that jsonargparse puts around it.

    The wrapper is a plain `ValueError` that prints the whole config. Only its wording, which is
    not a public interface, tells it apart. The runner relies on nothing else that is private.
    """
    return error.__cause__ if error.__cause__ and "Union subtypes" in str(error) else error


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A nested config under the names of the command line, such as `model.gamma`."""
    flat = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat.update(flatten(value, prefix if key == "init_args" else f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat
