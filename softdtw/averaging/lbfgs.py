"""L-BFGS that is told each result, so that many descents can share one batched evaluation."""

import math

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
        self._step = step = -self._stride * self._curvature.solved(self._gradient, self._rate)
        self.trial, self._promise = self.point + step, -float(step @ self._gradient)
        way = abs((self.baseline or 0.0) - self._value)
        stuck = math.sqrt(step @ step) <= self._eps * math.sqrt(self.point @ self.point / len(step))
        self.done = bool(stuck or max(gain, self._promise) <= self._tol * way)
        if self.done and self.second_start is not None:
            self.trial, self.second_start = self.second_start, None
            self._starting, self.done = True, False

    def _start(self, value: float, gradient: np.ndarray) -> None:
        self.point, self._value, self._gradient = self.trial, value, gradient
        self.baseline = value if self.baseline is None else self.baseline
        self._rate = self._first_rate or self._reach / (float(np.linalg.norm(gradient)) or 1.0)
        self._stride, self._starting, self._curvature = 1.0, False, _Curvature(len(gradient))

    def _judge(self, value: float, gradient: np.ndarray) -> float:
        """Move to the trial if it is better, learn its curvature either way, and give the gain."""
        step, change = self._step, gradient - self._gradient
        gain, curvature = self._value - value, float(step @ change)
        if not math.isfinite(gain + curvature):
            self._stride /= 4
            return 0.0
        if abs(gain) <= self._eps * abs(value):  # lost in rounding, but the gradients still tell
            gain = self._promise - curvature / 2
        squared_change = float(change @ change)
        if convex := curvature > 1e-6 * math.sqrt(step @ step) * math.sqrt(squared_change):
            self._curvature.learn(step, change, curvature)
            self._rate = curvature / squared_change
        if gain <= 0:
            self._stride /= 2
            return 0.0
        self._stride = 1.0 if convex else 2 * self._stride
        self.point, self._value, self._gradient = self.trial, value, gradient
        return gain


class _Curvature:
    """The latest steps S and changes of the gradient Y, in the compact form of L-BFGS.

    With R the upper triangle of `S Yᵀ`, the usual two loops are products with `R⁻¹` (Byrd, Nocedal
    and Schnabel, 1994). A slot that is empty holds zeros, and a new pair takes that of the oldest.
    """

    def __init__(self, size: int) -> None:
        self.steps, self.changes = np.zeros((2, _MEMORY, size))
        self.diagonal, self.inverse, self.count = np.zeros(_MEMORY), np.zeros((_MEMORY, _MEMORY)), 0

    def learn(self, step: np.ndarray, change: np.ndarray, curvature: float) -> None:
        slot, self.count = self.count % _MEMORY, self.count + 1
        self.inverse[slot] = 0
        self.steps[slot], self.changes[slot], self.diagonal[slot] = step, change, curvature
        self.inverse[:, slot] = self.inverse @ (self.steps @ change) / -curvature
        self.inverse[slot, slot] = 1 / curvature

    def solved(self, gradient: np.ndarray, rate: float) -> np.ndarray:
        """The inverse Hessian times `gradient`, where it is `rate` in the directions not seen."""
        alphas = self.inverse @ (self.steps @ gradient)
        rest = rate * (gradient - alphas @ self.changes)
        return rest + (self.diagonal * alphas - self.changes @ rest) @ self.inverse @ self.steps
