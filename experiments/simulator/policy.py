"""A policy small enough to be searched without gradients."""

from pathlib import Path

import torch
from torch import Tensor, nn

from experiments.records import read_checkpoint

MOST_QUADRATIC_WEIGHTS = 32
GAIN_RATE = 0.5  # so the first generation's gains span a factor of about fifty
CONSTANT = 0.2  # a larger one pins most robots at their joints' limits, where none finds a gait


class Policy(nn.Module):
    """A polynomial in the scaled observation, times a gain, squashed to the actions' bounds.

    The last row of weights is the logarithm of the gain: a pole needs a light touch, and a gait
    full force.

    Args:
        centre: `[features]`, subtracted from an observation.
        scale: `[features]`, which then divides it.
        low: `[actions]`, the least of each; it may be infinite.
        high: likewise, the greatest.
        degree: 1 or 2. By default 2 where that takes few weights. A pendulum cannot swing up and
            balance under one linear law, whereas MuJoCo's robots can walk.
    """

    centre: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor
    factors: Tensor

    def __init__(
        self, centre: Tensor, scale: Tensor, low: Tensor, high: Tensor, degree: int | None = None
    ) -> None:
        super().__init__()
        for name, each in {"centre": centre, "scale": scale, "low": low, "high": high}.items():
            self.register_buffer(name, each)
        factors = torch.triu_indices(len(centre), len(centre))
        self.register_buffer("factors", factors, persistent=False)
        linear = len(centre) + 1
        quadratic = linear * (linear + 1) // 2
        self.degree = degree or (2 if quadratic * len(low) <= MOST_QUADRATIC_WEIGHTS else 1)
        terms = linear if self.degree == 1 else quadratic
        self.weights = nn.Parameter(torch.zeros(terms + 1, len(low)))

    @classmethod
    def load(cls, checkpoint: str | Path) -> "Policy":
        """The policy that a run learned."""
        saved = read_checkpoint(checkpoint)["state_dict"]
        state = {name.removeprefix("policy."): each for name, each in saved.items()}
        weights = state.pop("weights")
        policy = cls(**state, degree=1 if len(weights) == len(state["centre"]) + 2 else 2)
        policy.requires_grad_(False).weights.copy_(weights)
        return policy

    def forward(self, observations: Tensor, weights: Tensor | None = None) -> Tensor:
        """`[..., actions]` for `[..., features]`, under its own or a batch of weights."""
        scaled = (torch.as_tensor(observations).to(self.centre) - self.centre) / self.scale
        terms = nn.functional.pad(scaled, (0, 1), value=CONSTANT)
        if self.degree == 2:
            first, second = self.factors
            terms = torch.cat([scaled[..., first] * scaled[..., second], terms], -1)
        weights = self.weights if weights is None else weights
        gain = (GAIN_RATE * weights[..., -1, :]).exp()
        actions = gain * (terms[..., None] * weights[..., :-1, :]).sum(-2)
        span = self.high - self.low
        squashed = self.low + span * (actions.tanh() + 1) / 2
        return squashed.where(span.isfinite(), actions).clamp(self.low, self.high)
