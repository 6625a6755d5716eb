"""What the modules share."""

from typing import Any

import torch
from torch import Tensor

from softdtw.core.costs import Cost, check_cost
from softdtw.core.options import PathOptions

REDUCTIONS = ("mean", "sum", "none")


class WithOptions(torch.nn.Module):
    """A module whose options are attributes, so that one can be changed between calls.

    An option that is a parameter or a module trains and is saved with this one. Any other tensor
    moves with it, as a buffer that is no part of its `state_dict`.
    """

    _tensor_options: set[str]

    def __setattr__(self, name: str, option: Any) -> None:
        own = name in self.__dict__.get("_tensor_options", ())
        if own:
            delattr(self, name)
            self._tensor_options.remove(name)
        registered = isinstance(option, torch.nn.Parameter) or (
            hasattr(self, name) and name not in self.__dict__
        )
        if registered or not isinstance(option, Tensor):
            return super().__setattr__(name, option)
        self.__dict__.pop(name, None)
        self.__dict__.setdefault("_tensor_options", set()).add(name)
        self.register_buffer(name, option, persistent=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a pickle of release 0.1.0, tensors are plain attributes."""
        super().__setstate__(state)
        for name, option in state.items():
            if isinstance(option, Tensor):
                setattr(self, name, option)


class Loss(WithOptions):
    """A loss that has a value for each pair, and reduces them."""

    def __init__(self, reduction: str) -> None:
        super().__init__()
        if reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be one of {', '.join(REDUCTIONS)}, got {reduction!r}")
        self.reduction = reduction

    def reduce(self, losses: Tensor, counted: Tensor | None) -> Tensor:
        """Combine the losses of the pairs, or of those that are `counted`."""
        if counted is not None:
            losses = losses.where(counted, 0)
            if self.reduction == "mean":
                return losses.sum() / counted.expand_as(losses).sum().clamp_min(1)
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()

    def shown_options(self) -> dict[str, Any]:
        """What the repr shows."""
        names = (name for name in (*vars(self), *vars(self).get("_tensor_options", ())))
        return {k: getattr(self, k) for k in names if not k.startswith("_") and k != "training"}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={each!r}" for name, each in self.shown_options().items())


def check_options(cost: Cost, options: PathOptions) -> None:
    """Refuse a bad option when a module is made, rather than at its first call."""
    check_cost(cost)
    options.checked(torch.device("cpu"))
