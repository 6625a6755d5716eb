"""The forms in which patterns see a series: averaged over a stride, as a few channels."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from softdtw.core.inputs import Batch
from softdtw.estimators.patterns.recordings import Inputs
from softdtw.estimators.patterns.sizes import moments

EVENT_HEIGHT = 4.0  # in standard deviations: enough that a match will not readily skip an event
DEGREES = {"level": 1, "slope": 1, "root_slope": 0.5, "roughness": 0.5}  # in the data's units


class View(NamedTuple):
    """A scale and a choice of channels."""

    stride: int
    """How many steps of a series are averaged into one."""
    relative: bool
    """Whether each series is first standardised by its own mean and spread."""
    kinds: tuple[str, ...]
    """Names of properties of `Scale`."""
    features: tuple[int, ...]
    """The features that those are taken of."""
    events: tuple[int, ...] = ()
    """The codes of the events that get a channel each, after the others."""

    def sources(self) -> list[int]:
        """The feature that each channel is made from, or -1."""
        numbers = ((-1,) if kind == "position" else self.features for kind in self.kinds)
        return [feature for each in numbers for feature in each] + [-1] * len(self.events)


class Scale:
    """Series averaged over a stride. Each kind of channel is computed once, when first needed."""

    def __init__(self, inputs: Inputs, stride: int) -> None:
        self.inputs, self.stride = inputs, stride
        self.lengths = (inputs.lengths + stride - 1) // stride

    @cached_property
    def level(self) -> Tensor:
        return self._averaged(self.inputs.values)

    @cached_property
    def slope(self) -> Tensor:
        padded = torch.cat([self.level[:, :1], self.level, self.level[:, -1:]], 1)
        return padded[:, 2:] - padded[:, :-2]

    @cached_property
    def root_slope(self) -> Tensor:
        """The signed root of the slope, in which small ripples still show beside large jumps."""
        return self.slope.sign() * self.slope.abs().sqrt()

    @cached_property
    def roughness(self) -> Tensor:
        """How much a series moves from step to step, which averaging would otherwise hide."""
        values = self.inputs.values
        return self._averaged(values.diff(dim=1, prepend=values[:, :1]).abs()).sqrt()

    @cached_property
    def position(self) -> Tensor:
        """One channel that rises from 0 at the start of a series to 1 at its end."""
        steps = torch.arange(self.level.shape[1]).to(self.level)
        return (steps / (self.lengths[:, None] - 1).clamp(min=1))[..., None]

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        return moments(self.inputs)

    def channels(self, view: View) -> Batch:
        """`[count, steps, channels]`, in the units of the data."""
        columns = [self._numbers(kind, view) for kind in view.kinds]
        columns += [self._occurrences(code) for code in view.events]
        return Batch(torch.cat(columns, -1), self.lengths)

    def standardization(self, view: View) -> tuple[Tensor, Tensor]:
        """What to subtract from each channel and divide it by, to weigh them against each other."""
        means, spreads = [], []
        inside = Batch(self.level, self.lengths).mask()
        for kind in view.kinds:
            steps = self._numbers(kind, view)[inside]
            spread = steps.std(0).where(steps.amax(0) > steps.amin(0), 1)
            means.append(steps.mean(0))
            spreads.append(2 * spread if kind == "slope" else spread)  # slopes are noisier
        height = EVENT_HEIGHT * max(len(view.features), 1) ** 0.5
        means.append(self.level.new_zeros(len(view.events)))
        spreads.append(self.level.new_full((len(view.events),), 1 / height))
        return torch.cat(means), torch.cat(spreads)

    def _numbers(self, kind: str, view: View) -> Tensor:
        if kind == "position":
            return self.position
        features = list(view.features)
        numbers = getattr(self, kind)[..., features]
        if not view.relative:
            return numbers
        mean, spread = (each[:, None, features] for each in self.moments)
        numbers = numbers - mean if kind == "level" else numbers
        return (numbers / spread ** DEGREES[kind]).where(spread > 0, 0)

    def _occurrences(self, code: int) -> Tensor:
        """One channel with the root of how often an event happened in each step."""
        counts = self.level.new_zeros(self.level.shape[:2])
        found = (self.inputs.event_codes == code).to(counts)
        return counts.scatter_add(1, self.inputs.event_steps // self.stride, found).sqrt()[
            ..., None
        ]

    def _averaged(self, values: Tensor) -> Tensor:
        """The mean of each stride. The padding repeats the last, so that no slope leads into it."""
        inside = Batch(values, self.inputs.lengths).mask()[..., None]
        extra = (0, 0, 0, -values.shape[1] % self.stride)
        sums, counts = (
            torch.nn.functional.pad(each, extra).unflatten(1, (-1, self.stride)).sum(2)
            for each in (values * inside, inside)
        )
        means = sums / counts.clamp(min=1)
        return means.where(counts > 0, means.take_along_dim(self.lengths[:, None, None] - 1, 1))
