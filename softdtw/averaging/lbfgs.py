"""L-BFGS that is told each result, so that many descents can share one batched evaluation."""

import math
from collections import deque

import numpy as np

_MEMORY = 10


class LBFGS:
    """Evaluate the objective at `trial` and `report` it, until `done`; the answer is `point`.

    Args:
        start: a flat float64 array.
        rate: the first step as a multiple of the gradient; None makes it `reach` long instead.
        tol: stop when steps gain less than this fraction of the way from `baseline`.
        eps: the relative rounding of the objective's arithmetic.
    """

    baseline: float | None = None
    """The objective at a fair guess; by default, at `start`."""
    second_start: np.ndarray | None = None
    """A point to try at the end, and to start again from if it is lower."""

    def __init__(
        self, start: np.ndarray, rate: float | None, reach: float, tol: float, eps: float
    ) -> None:
        self.point = self.trial = start
        self.done = False
        self._first_rate, self._reach, self._tol, self._eps = rate, reach, tol, eps
        self._value, self._starting = math.inf, True

    def report(self, value: float, gradient: np.ndarray) -> None:
        gain = 0.0
        if not self._starting:
            gain = self._judge(value, gradient)
        elif value < self._value and np.isfinite(gradient).all():
            self._start(value, gradient)
        elif self._value < math.inf:  # the second start has lost
            self.done = True
            return
        else:
            raise ValueError(
                f"the objective or its gradient is not finite at the start (it is {value}); "
                "rescale the series, or check the cost"
            )
        step = -self._stride * self._newton_step()
        self.trial = self.point + step
        promise, way = -(step @ self._gradient), abs((self.baseline or 0.0) - self._value)
        stuck = np.abs(step).max() <= self._eps * np.abs(self.point).max()
        self.done = bool(stuck or max(gain, promise) <= self._tol * way)
        if self.done and self.second_start is not None:
            self.trial, self.second_start, self._starting, self.done = (
                self.second_start,
                None,
                True,
                False,
            )

    def _start(self, value: float, gradient: np.ndarray) -> None:
        self.point, self._value, self._gradient = self.trial, value, gradient
        self.baseline = value if self.baseline is None else self.baseline
        self._rate = self._first_rate or self._reach / (float(np.linalg.norm(gradient)) or 1.0)
        self._stride, self._starting = 1.0, False
        self._history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)

    def _judge(self, value: float, gradient: np.ndarray) -> float:
        """Move to the trial if it is better, learn its curvature either way, and give the gain."""
        step, change = self.trial - self.point, gradient - self._gradient
        gain, curvature = self._value - value, float(step @ change)
        if not math.isfinite(gain + curvature):
            self._stride /= 4
            return 0.0
        if abs(gain) <= self._eps * abs(value):  # lost in rounding, but the gradients still tell
            gain = -float(step @ self._gradient) - curvature / 2
        if convex := curvature > 1e-6 * np.linalg.norm(step) * np.linalg.norm(change):
            self._history.append((step, change, curvature))
            self._rate = curvature / float(change @ change)
        if gain <= 0:
            self._stride /= 2
            return 0.0
        self._stride = 1.0 if convex else 2 * self._stride
        self.point, self._value, self._gradient = self.trial, value, gradient
        return gain

    def _newton_step(self) -> np.ndarray:
        direction, alphas = self._gradient.copy(), []
        for step, change, curvature in reversed(self._history):
            alphas.append(step @ direction / curvature)
            direction -= alphas[-1] * change
        direction *= self._rate
        for step, change, curvature in self._history:
            direction += (alphas.pop() - change @ direction / curvature) * step
        return direction
