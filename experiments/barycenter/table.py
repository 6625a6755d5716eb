"""Learned barycenters beside the solvers': `python -m experiments.barycenter.table FILE...`."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import softdtw
from experiments.tables import fit, print_header, print_row


def losses(run: Any) -> list[float]:
    """The run's own loss at its start, its result, the plain mean and the library's barycenter."""
    model, members = run.model.cpu(), run.datamodule.scaled
    loss = model.loss.shown_options()
    if model.gromov:  # the plain minimum, which is what the experiment seeks too
        solved = softdtw.gromov_barycenter(
            members, gamma=loss["gamma"], by_arc=False, robust=False, tol=1e-3
        ).series
    else:
        solved = softdtw.barycenter(
            members, loss["gamma"], loss["divergence"], warp_penalty=loss["warp_penalty"]
        )
    baselines = [model.objective(each, members) for each in (torch.stack(members).mean(0), solved)]
    return [run.results["start_loss"], run.results["loss"], *baselines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="Quick, Draw! .ndjson, one per class")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    print_header("Config", "Drawings", "Start", "Learned", "Mean", "Solver", "CPU seconds a run")
    for config in ("barycenter", "barycenter-gromov"):
        for file in given.files:
            options, began = [f"--data.path={file}", "--data.count=20"], time.process_time()
            runs = [fit(config, seed, *options) for seed in range(given.seeds)]
            seconds = f"{(time.process_time() - began) / given.seeds:.1f}"
            columns = np.transpose([losses(run) for run in runs])
            cells = (f"{each.mean():.1f} ± {each.std():.1f}" for each in columns)
            print_row(config, file.stem, *cells, seconds)


if __name__ == "__main__":
    main()
