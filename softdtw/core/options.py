"""The options that say which paths count and how they are weighed, checked and normalised."""

import math
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.bands import Band, Itakura
from softdtw.core.arrays import as_floats, as_integers, moved
from softdtw.core.checks import finite_and_not_negative
from softdtw.kernels import Rule, Triple
from softdtw.kernels.band import band_columns
from softdtw.steps import StepRule, as_steps

Subsequence = bool | Literal["prefix", "suffix"]

# Below this a temperature changes no value, and dividing a cost by it could overflow.
_SMALLEST_GAMMA = 1e-100
# Whether a match may start anywhere in y, and whether it may end anywhere.
_OPEN_ENDS = {
    False: (False, False),
    True: (True, True),
    "prefix": (False, True),
    "suffix": (True, False),
}


class PathOptions(NamedTuple):
    """As a user gave them; `softdtw.soft_dtw` says what each means."""

    gamma: float | Tensor = 1.0
    band: Band = None
    warp_penalty: float | Tensor = 0.0
    steps: StepRule = None
    subsequence: Subsequence = False

    def is_plain(self) -> bool:
        """Whether the options can be the key of a cache: they hold no tensor and are not traced."""
        gamma, band, warp_penalty, steps, subsequence = self
        return (
            type(gamma) is type(warp_penalty) is float
            and (band is None or type(band) is int)
            and (steps is None or type(steps) is str)
            and type(subsequence) is bool
            and not torch.compiler.is_compiling()
        )

    def checked(
        self, device: torch.device, cost: int = 0
    ) -> tuple[Rule, Tensor | None, Tensor | None, Tensor | None]:
        """The rule, and then γ, the warp penalty and the radius if they are tensors, on `device`.

        The rule has γ = 1 in place of a tensor, and no warp penalty in place of one.
        """
        given = non_negative(self.gamma, "gamma", device)
        gamma, gammas = (
            (1.0, given.clamp_min(_SMALLEST_GAMMA)) if isinstance(given, Tensor) else (given, None)
        )
        given = non_negative(self.warp_penalty, "warp_penalty", device)
        warp, warps = (0.0, given) if isinstance(given, Tensor) else (given, None)
        steps, ends = as_steps(self.steps), open_ends(self.subsequence)
        radius, slope, radii = -1, (1, 1), None
        if self.band is not None:
            radius, slope, radii = _band(self.band, device)
            if self.subsequence:
                raise ValueError(
                    "a band follows the diagonal of all of y, so it cannot go with subsequence; "
                    "limit the warping of a match with warp_penalty or steps"
                )
        diagonal, up, left = steps.penalties
        penalties = diagonal, _plus(up, warp), _plus(left, warp)
        gamma = gamma if gamma > _SMALLEST_GAMMA else 0.0
        if torch.compiler.is_compiling():
            gamma, radius, *each = map(_tensor_if_dynamic, (gamma, radius, *penalties))
            penalties = each[0], each[1], each[2]
        rule = Rule(cost, gamma, penalties, steps.weights, *ends, radius, slope)  # type: ignore[arg-type]
        return rule, gammas, warps, radii


def hard_gamma(gamma: Any) -> float:
    """The γ of hard DTW, once it is known to be 0."""
    if isinstance(gamma, Tensor) or gamma != 0:
        raise ValueError(f"hard DTW has gamma=0, got gamma={gamma}; see soft_dtw and alignment")
    return 0.0


def forbidding(rule: Rule) -> Triple:
    """The rule's penalties that forbid a step, and 0 in place of the others."""
    a, b, c = (math.inf if isinstance(k, float) and k == math.inf else 0.0 for k in rule.penalties)
    return a, b, c


def _plus(penalty: float, more: float) -> float:
    return penalty if penalty == math.inf else penalty + more


def _tensor_if_dynamic(number: Any) -> Any:
    """An operator that took the number itself would be compiled again for each value of it."""
    from torch.fx.experimental.symbolic_shapes import has_static_value

    if has_static_value(number):
        return number
    return torch.ones((), dtype=torch.float64, device="cpu") * number


def non_negative(given: Any, name: str, device: torch.device) -> float | Tensor:
    """A checked number, or a checked float64 tensor on `device` that keeps its gradient."""
    if isinstance(given, (float, int, Real)):
        if not 0 <= float(given) < 1e308:
            raise ValueError(f"{name} must be finite and at least 0, got {given}")
        return float(given)
    tensor = as_floats(given, name)
    checked = finite_and_not_negative(tensor.detach(), name) + (tensor - tensor.detach())
    return moved(checked, device).double()


def open_ends(subsequence: Subsequence) -> tuple[bool, bool]:
    """Whether a match may start anywhere in y, and whether it may end anywhere."""
    if (
        not isinstance(subsequence, (bool, str, Integral, np.bool_))
        or subsequence not in _OPEN_ENDS
    ):
        raise ValueError(
            f"subsequence must be True, False, 'prefix' or 'suffix', got {subsequence!r:.60}"
        )
    return _OPEN_ENDS[subsequence]


def _band(band: Band, device: torch.device) -> tuple[int, tuple[int, int], Tensor | None]:
    """The `radius` and `slope` of a rule, and any radii that pairs have of their own."""
    if isinstance(band, Itakura):
        return 0, _as_fraction(band.max_slope), None
    if isinstance(band, bool | float | str):
        raise TypeError(f"band must be a whole number of steps, Itakura or None, got {band!r}")
    if not isinstance(band, (int, Integral)):
        return 0, (1, 1), moved(as_integers(band, 0, None, "band"), device)
    if band < 0:
        raise ValueError(f"band must be at least 0, got {band}; None means no band")
    return min(int(band), 2**31 - 1), (1, 1), None


def _as_fraction(slope: float) -> tuple[int, int]:
    """`(rise, run)`, to six decimals, or fewer for a steep slope so that both stay small."""
    run = 10**6
    while run > 1 and slope * run > 4e6:
        run //= 10
    return round(min(slope, 4e6) * run), run


def column_ranges(band: Band, n: int, m: int) -> np.ndarray:
    """`[n, 2]`: the columns `start:stop` that a band keeps in each row of one pair."""
    radius, slope, radii = _band(band, torch.device("cpu"))
    radius = radius if radii is None else int(radii)
    return np.array([band_columns(row, n, m, radius, *slope) for row in range(n)])
