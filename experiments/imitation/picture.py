"""The expert beside the agent."""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from experiments.imitation.data import Demonstration
from experiments.imitation.score import path_error

OBLIQUE = np.array([[1, 0, 0.6], [0, 1, 0.6]])


class Scene:
    """What the agent was shown, what it does, and its path laid on the true one."""

    def __init__(self, data: Demonstration, path: Tensor) -> None:
        self.shown, self.path = data.shown, path
        self.figure = Figure(figsize=(7.5, 2.7), dpi=90)
        self.figure.subplots_adjust(0.01, 0.02, 0.99, 0.88, wspace=0.05)
        expert, agent, overlay = self.figure.subplots(1, 3)
        self.screen, self.trails = None, []
        if data.view == "video":
            low, high = map(float, data.shown.aminmax())
            self.screen = expert.imshow(data.shown[0], cmap="gray", vmin=low, vmax=high)
        else:
            self.trails.append((expert.plot(*flat(data.shown), ".-", c="C1")[0], flat(data.shown)))
        self.trails.append((agent.plot(*flat(path), ".-", c="C0")[0], flat(path)))
        error, laid = path_error(path, data.truth)
        overlay.plot(*flat(data.truth), c="C1", lw=4, alpha=0.4)
        overlay.plot(*flat(laid), c="C0", lw=1.2)
        seen = "video" if self.screen else f"{data.shown.shape[1]}-D"
        titles = (
            f"expert: {len(data.shown)} steps, {seen}",
            f"agent: {len(path)} steps",
            f"on the true path: error {error:.1%}",
        )
        for axes, title in zip((expert, agent, overlay), titles, strict=True):
            axes.set_title(title, size=10)
            axes.set(aspect="equal", adjustable="datalim")
            axes.set_axis_off()

    def show(self, fraction: float) -> None:
        """Wind both to the same fraction of their own duration."""
        if self.screen:
            self.screen.set_data(self.shown[round(fraction * (len(self.shown) - 1))])
        for line, points in self.trails:
            line.set_data(points[:, : 1 + round(fraction * (points.shape[1] - 1))])

    def animate(self, file: Path) -> None:
        canvas, frames = FigureCanvasAgg(self.figure), []
        for fraction in np.linspace(0, 1, min(len(self.path), 100)):
            self.show(fraction)
            canvas.draw()
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        palette = frames[-1].quantize(64)  # one for all, so that only what changes is stored
        first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in frames)
        pauses = [80] * len(rest) + [1500]
        first.save(file, save_all=True, append_images=rest, duration=pauses, loop=0)


def flat(points: Tensor) -> np.ndarray:
    """`[2, time]`: the first three features in oblique projection, with 0 for any that lack."""
    return OBLIQUE @ np.pad(points.numpy().T, ((0, 2), (0, 0)))[:3]
