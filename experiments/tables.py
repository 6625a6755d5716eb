"""For commands that repeat an experiment over seeds and print a Markdown table."""

import contextlib
import io
import logging
from pathlib import Path

from experiments.runner import Runner

CONFIGS = Path(__file__).parents[1] / "configs"


def fit(config: str, seed: int, *options: str) -> Runner:
    """Run `configs/CONFIG.yaml` in this process, quietly."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    arguments = [f"--config={CONFIGS / config}.yaml", f"--seed_everything={seed}", *options]
    with contextlib.redirect_stdout(io.StringIO()):
        return Runner(["fit", "--trainer.enable_progress_bar=false", *arguments])


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
