"""What the loss modules share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from softdtw.core.inputs import Series

REDUCTIONS = {"mean": torch.mean, "sum": torch.sum, "none": lambda losses: losses}


def refuse_ambiguous(**inputs: Series) -> None:
    """Refuse a 2-D input, which could be `[batch, time]` or `[time, features]`."""
    for name, series in inputs.items():
        if isinstance(series, Tensor | np.ndarray) and series.ndim == 2:
            raise ValueError(
                f"{name} has shape {tuple(series.shape)}, which is ambiguous: pass "
                f"{name}[..., None] if it is [batch, time], or {name}[None] if it is "
                "[time, features]"
            )


class Loss(torch.nn.Module):
    """A module that keeps a function's options as attributes.

    So an option can be changed between calls, and one that is a parameter or a module trains,
    moves and is saved with the loss.
    """

    def __init__(self, reduction: str = "mean", **options: Any) -> None:
        super().__init__()
        if reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be one of {', '.join(REDUCTIONS)}, got {reduction!r}")
        self.reduction = reduction
        self._option_names = tuple(options)
        for name, option in options.items():
            setattr(self, name, option)

    def options(self) -> dict[str, Any]:
        """The options as they stand now."""
        return {name: getattr(self, name) for name in self._option_names}

    def reduce(self, losses: Tensor) -> Tensor:
        """Combine the pairs' losses."""
        return REDUCTIONS[self.reduction](losses)  # type: ignore[operator]

    def extra_repr(self) -> str:
        shown = {name: each for name, each in vars(self).items() if not name.startswith("_")}
        return ", ".join(f"{name}={each!r}" for name, each in shown.items() if name != "training")
