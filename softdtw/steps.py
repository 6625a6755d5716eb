"""Step rules: what each of a path's three steps costs, and which are allowed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real


@dataclass(frozen=True)
class Steps:
    """A penalty and a weight for each step, in the order (both advance, x alone, y alone).

    A step into cell (i, j) costs `weight * C[i, j] + penalty`, and a penalty of `inf` forbids it.
    The first cell of a path counts once.

    >>> x, y = torch.tensor([0.0, 1.0, 1.0]), torch.tensor([0.0, 2.0])
    >>> softdtw.dtw(x, y, steps=softdtw.Steps(penalties=(0, 0.5, 0.5), weights=(2, 1, 1)))
    tensor(3.5000)
    """

    penalties: Sequence[float] = (0.0, 0.0, 0.0)
    weights: Sequence[float] = (1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        for name, most in ("penalties", math.inf), ("weights", 1e300):
            given = getattr(self, name)
            numbers = tuple(given) if hasattr(given, "__len__") else ()
            if len(numbers) != 3 or not all(
                isinstance(k, Real) and 0 <= float(k) <= most for k in numbers
            ):
                raise ValueError(
                    f"{name} must be three numbers of at least 0, for the steps (both advance, "
                    f"x alone, y alone), and only a penalty may be inf; got {given!r:.60}"
                )
            object.__setattr__(self, name, tuple(map(float, numbers)))
        if min(self.penalties) == math.inf:
            raise ValueError("penalties must leave at least one step that is not inf")

    def has_penalties(self) -> bool:
        """Whether any step that is allowed has a penalty."""
        return any(0 < penalty < math.inf for penalty in self.penalties)


StepRule = Steps | str | None

_PLAIN = Steps()
_NAMED = {"monotonic": Steps(penalties=(0, 0, math.inf)), "symmetric2": Steps(weights=(2, 1, 1))}


def as_steps(steps: StepRule) -> Steps:
    """The `Steps` that an option stands for."""
    if steps is None:
        return _PLAIN
    if isinstance(steps, Steps):
        return steps
    if isinstance(steps, str) and steps in _NAMED:
        return _NAMED[steps]
    raise ValueError(
        f"steps must be None, {', '.join(map(repr, _NAMED))} or softdtw.Steps, got {steps!r:.60}"
    )
