"""Draw samples from a checkpoint: `python -m experiments.gan.sample CHECKPOINT samples.npy`."""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from experiments.gan.networks import Generator
from experiments.gan.quality import draw_grid
from experiments.records import read_checkpoint, replacing

PICTURES = (".png", ".pdf", ".svg")


def load_generator(checkpoint: str | Path) -> Generator:
    """The trained generator, on the CPU. The training data is not needed."""
    weights = {
        name.removeprefix("generator."): each
        for name, each in read_checkpoint(checkpoint)["state_dict"].items()
        if name.startswith("generator.")
    }
    if "waves" not in weights:
        raise ValueError(f"{checkpoint} is not from the GAN")
    generator = Generator(length=len(weights["waves"]), codes=len(weights["codes"]))
    generator.load_state_dict(weights)
    return generator.requires_grad_(False)


def write(samples: torch.Tensor, output: Path) -> None:
    with replacing(output) as file:
        if output.suffix == ".npy":
            np.save(file, samples.numpy())
        else:
            figure = Figure(figsize=(8, 8), layout="constrained")
            draw_grid(figure.subplots(), samples, math.ceil(len(samples) ** 0.5))
            figure.savefig(file)


def main(args: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("output", type=Path, help=".npy for [count, length, 2], or a picture")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(args)
    if given.output.suffix not in (".npy", *PICTURES):
        parser.error(f"the output must end in .npy or one of {', '.join(PICTURES)}")
    if given.count < 1:
        parser.error(f"--count must be at least 1, got {given.count}")
    try:
        generator = load_generator(given.checkpoint)
        torch.manual_seed(given.seed)
        write(generator.sample(given.count), given.output)
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
