"""A run's folder: its config, metrics and checkpoint."""

import csv
import hashlib
import itertools
import pickle
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import Callback, LightningModule, Trainer

from softdtw.core.atomic import replacing

FORMAT_VERSION = 1
CHECKPOINT = "last.ckpt"


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint's contents. Only plain data is loaded, so the file cannot run code."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise ValueError(f"{path} is damaged or is not a checkpoint of plain data") from error
    version = checkpoint.get("format_version") if isinstance(checkpoint, dict) else None
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; this code reads {FORMAT_VERSION}")
    return checkpoint


def digest(path: str | None) -> list[str]:
    """The checksums of a data file, or of the files in a folder."""
    digests = []
    for each in [Path(path), *sorted(Path(path).glob("[!.]*"))] if path else []:
        if each.is_file():
            with each.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def numbered_folder(parent: Path) -> Path:
    """Create the first of `parent/0`, `parent/1`, ... that does not exist."""
    for number in itertools.count():
        try:
            (parent / str(number)).mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return parent / str(number)


class Recorder(Callback):
    """Saves the checkpoint and `metrics.csv` every so many steps, and after the last.

    The metrics travel in the checkpoint, so a resumed run's file has each step once.
    """

    def __init__(self, config: dict[str, Any], data_digest: list[str]) -> None:
        self.config, self.data_digest, self.folder = config, data_digest, Path()
        self.rows: list[dict[str, float]] = []

    def start(self, folder: Path) -> None:
        """Called on rank 0, which tells the others its folder in `setup`."""
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / "config.yaml") as file:
            file.write_text(yaml.safe_dump(self.config, sort_keys=False))
        print(f"Writing to {folder}", flush=True)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.folder = Path(trainer.strategy.broadcast(str(self.folder)))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        step = trainer.global_step
        if step == (self.rows[-1]["step"] if self.rows else 0):  # gradients are accumulating
            return
        loss = outputs["loss"].detach() * trainer.accumulate_grad_batches
        if not loss.isfinite():  # stop before the last good checkpoint is replaced
            raise FloatingPointError(f"the loss is {float(loss)} at step {step}")
        metrics = {"loss": loss, **trainer.callback_metrics}
        self.rows.append({"step": step, **{name: float(each) for name, each in metrics.items()}})
        if step % self.config["checkpoint_every"] == 0 or step >= trainer.max_steps:
            self.save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.should_stop:  # early, as by --trainer.max_time
            self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.folder / CHECKPOINT)  # all ranks call; rank 0 writes
            return
        with replacing(self.folder / "metrics.csv") as file, file.open("w", newline="") as text:
            names = dict.fromkeys(name for row in self.rows for name in row)
            table = csv.DictWriter(text, list(names))
            table.writeheader()
            table.writerows(self.rows)
        with replacing(self.folder / CHECKPOINT) as file:
            trainer.save_checkpoint(file, weights_only=False)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.update(
            format_version=FORMAT_VERSION,
            config=self.config,
            data_digest=self.data_digest,
            metrics=self.rows,
        )

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self.rows = checkpoint["metrics"]
