"""Draw the pictures of `docs/guide.md`: `python examples/guide_pictures.py docs/images`."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

import softdtw
from softdtw.nn import DILATELoss, SoftDTWLoss

TIME = torch.linspace(0, 1, 60)


def bump(peak: float | Tensor) -> Tensor:
    return 2 * (-250 * (TIME - peak) ** 2).exp()


def alignments(settings: dict[str, dict[str, Any]]) -> Figure:
    """The alignment of two series under each setting."""
    x, y = bump(0.2) - bump(0.5), bump(0.45) - bump(0.8)
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for ax, (title, options) in zip(figure.subplots(1, 4), settings.items(), strict=True):
        ax.imshow(softdtw.alignment(x, y, **options), cmap="Blues", origin="lower", vmin=0, vmax=1)
        ax.set(title=title, xlabel="step of y")
    figure.axes[0].set_ylabel("step of x")
    figure.colorbar(figure.axes[-1].images[0], label="probability of a visit", shrink=0.8)
    return figure


def best_guess(loss: Callable[[Tensor, Tensor], Tensor], targets: Tensor) -> Tensor:
    """The one series that minimises the loss to all targets."""
    guess = targets.mean(0, keepdim=True).requires_grad_()
    optimizer = torch.optim.Adam([guess], 0.03)
    for _ in range(400):
        optimizer.zero_grad()
        loss(guess.expand_as(targets), targets).backward()
        optimizer.step()
    return guess.detach()[0]


def losses() -> Figure:
    """What each loss makes of a bump that may come early or late."""
    torch.manual_seed(0)
    peaks = torch.linspace(0.38, 0.62, 24)[:, None]
    targets = (1.5 * bump(peaks) + 0.08 * torch.randn(24, len(TIME)))[..., None]
    choices = {
        "MSE": torch.nn.MSELoss(),
        "SoftDTWLoss()": SoftDTWLoss(),
        "warp_penalty=0.05": SoftDTWLoss(warp_penalty=0.05),
        "gamma=1, divergence=True": SoftDTWLoss(1.0, divergence=True),
        "gamma=1, divergence=False": SoftDTWLoss(1.0, divergence=False),
        "DILATELoss()": DILATELoss(),
    }
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    axes = figure.subplots(2, 3, sharex=True, sharey=True).flat
    for ax, (title, loss) in zip(axes, choices.items(), strict=True):
        ax.plot(targets[::3, :, 0].T, color="0.85", linewidth=1)
        ax.plot(best_guess(loss, targets), color="C3")
        ax.set_title(title)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    limits: dict[str, dict[str, Any]] = {
        "no limit": {},
        "band=10": {"band": 10},
        "band=Itakura(2)": {"band": softdtw.Itakura(2)},
        "warp_penalty=1": {"warp_penalty": 1.0},
    }
    figures = {
        "gamma": alignments({f"γ = {gamma:g}": {"gamma": gamma} for gamma in (0, 0.1, 1, 10)}),
        "bands": alignments({name: {"gamma": 0.1, **each} for name, each in limits.items()}),
        "losses": losses(),
    }
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=80)


if __name__ == "__main__":
    main()
