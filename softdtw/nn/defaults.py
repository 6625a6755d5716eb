"""The loss that `SoftDTWLoss()` stands for, which `SinkhornLoss()` and the command follow."""

from torch import Tensor

from softdtw.core.costs import Cost
from softdtw.core.options import Subsequence
from softdtw.steps import StepRule, as_steps

GAMMA = 0.1
PENALTY_OVER_GAMMA = 3
"""The divergence alone rewards a forecast for being as rough as the noise in its targets."""


def chosen_loss(
    divergence: bool | None,
    gamma: float | Tensor,
    cost: Cost,
    warp_penalty: float | Tensor | None,
    steps: StepRule,
    subsequence: Subsequence,
) -> tuple[bool, float | Tensor]:
    """`(divergence, warp_penalty)`, with a choice made for either that is None."""
    if divergence is None and callable(cost) and not subsequence:
        raise ValueError(
            "with a cost function, choose the loss: divergence=False for plain soft-DTW, or "
            "divergence=True if the cost also makes sense from x to x and from y to y"
        )
    automatic = divergence is None and not subsequence
    if warp_penalty is None:
        has_own = steps is not None and as_steps(steps).has_penalties()
        warp_penalty = PENALTY_OVER_GAMMA * gamma if automatic and not has_own else 0.0
    return automatic or bool(divergence), warp_penalty
