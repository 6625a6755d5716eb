"""Where to look for patterns: which views to try, and which stretches to cut from them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from softdtw.core.inputs import Batch
from softdtw.estimators.patterns.recordings import Inputs
from softdtw.estimators.patterns.views import View

SHAPE = ("level", "slope")
RIPPLE = ("root_slope",)  # the same at any level
KINDS = (SHAPE, RIPPLE, (*SHAPE, "roughness"), (*SHAPE, "position"))
SHORTEST, LONGEST = 5, 16  # the steps of a pattern, at its own scale
COARSEST = 12  # the fewest steps that a typical series is averaged down to
CANDIDATES = 300  # for each scale and kind


def strides(lengths: Tensor, resolution: int | None) -> list[int]:
    """The finest stride that `resolution` allows, and its doublings."""
    typical = float(lengths.double().mean())
    found = [math.ceil(typical / resolution) if resolution else 1]
    while typical / (2 * found[-1]) >= COARSEST:
        found.append(2 * found[-1])
    return found


def first_views(
    inputs: Inputs, strides: list[int], readings: tuple[bool, ...]
) -> Iterator[tuple[View, int]]:
    """The views that a search starts from, each with its number of candidates."""
    varies = (inputs.values != inputs.values[:1, :1]).any(1).any(0)
    features = tuple(varies.nonzero()[:, 0].tolist()) or (0,)
    followers = _commonest_followers(inputs)
    for stride in strides:
        for relative in readings:
            count = CANDIDATES // len(readings)
            for kinds in KINDS:
                yield View(stride, relative, kinds, features), count
            if len(features) > 1:  # the others may be noise that would drown the one that matters
                for feature in features:
                    yield View(stride, relative, SHAPE, (feature,)), 4 * count // len(features)
        for code, follower in followers.items():  # what the numbers do, when it is, and what's next
            count = 2 * CANDIDATES // len(followers)
            yield View(stride, readings[0], SHAPE, features, (code,)), count
            yield View(stride, False, ("position",), (), (code,)), count // 4
            if follower is not None:
                yield View(stride, False, (), (), (code, follower)), count // 4


def variation(view: View, strides: list[int], random: np.random.Generator) -> View:
    """A view like this one: perhaps at the next scale, of other kinds or of just one feature."""
    near = [each for each in strides if view.stride / 2 <= each <= 2 * view.stride]
    view = view._replace(stride=int(random.choice(near)))
    if not view.features:
        return view
    kinds = (view.kinds, SHAPE, RIPPLE)[random.integers(3)]
    features = (view.features, (int(random.choice(view.features)),))[random.integers(2)]
    return view._replace(kinds=kinds, features=features)


def stretches(
    series: Batch, view: View, count: int, random: np.random.Generator, spans: Tensor | None
) -> list[Tensor]:
    """Random stretches around the view's first event, or else half of them around sharp changes.

    `spans` favours the steps `start:stop` of each series, counted before averaging.
    """
    inside = series.mask()
    if view.events:
        weights = series.values[..., -len(view.events)] * inside
    else:
        change = series.values.diff(dim=1, prepend=series.values[:, :1]).square().sum(-1)
        weights = (change + change[inside].mean() + 1e-12) * inside
    if spans is not None:
        steps = torch.arange(inside.shape[1], device=inside.device) * view.stride
        weights = weights * (1e-6 + ((steps + view.stride > spans[:, :1]) & (steps < spans[:, 1:])))
    chances = weights.flatten().cpu().double().numpy()
    anchors = random.choice(len(chances), count, p=chances / chances.sum())
    lengths, found = series.counts().tolist(), []
    for index, step in zip(*np.divmod(anchors, inside.shape[1]), strict=True):
        length = min(random.integers(SHORTEST, LONGEST + 1), lengths[index])
        start = min(max(step - random.integers(length), 0), lengths[index] - length)
        found.append(series.values[index, start : start + length].clone())
    return found


def _commonest_followers(inputs: Inputs) -> dict[int, int | None]:
    """For each event code that occurs, the other one that most often comes next."""
    followers: dict[int, Counter[int]] = defaultdict(Counter)
    in_order = inputs.event_codes.gather(1, inputs.event_steps.argsort(dim=1, stable=True))
    for row in in_order.tolist():
        codes = [code for code in row if code >= 0]
        for code, following in zip(codes, codes[1:] + codes[-1:], strict=True):
            followers[code].update({following} - {code})
    return {code: max(seen, key=seen.__getitem__, default=None) for code, seen in followers.items()}
