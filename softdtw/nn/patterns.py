"""A layer that describes a series by the patterns it contains."""

from typing import Self

import torch
from torch import Tensor

from softdtw.core.arrays import as_floats
from softdtw.core.checks import check_count
from softdtw.core.costs import Cost
from softdtw.core.inputs import Batch, Lengths, Series, as_batch, as_set, matched
from softdtw.core.options import PathOptions
from softdtw.core.problem import Problem
from softdtw.nn.base import WithOptions, check_options
from softdtw.nn.inputs import batched
from softdtw.steps import StepRule


class PatternEmbedding(WithOptions):
    """A series' similarity to each of `count` learned patterns, wherever it matches best.

    The similarity is minus subsequence soft-DTW, divided by the pattern's length: higher is
    closer, and at `gamma=0` an exact match, however warped, scores 0.

    Args:
        count: the number of patterns. They start as smooth noise of about unit variance;
            `from_patterns` starts them from given series, and usually trains much better.
        length: the steps in a pattern.
        features: the features of the series.
        gamma: the temperature. An `nn.Parameter` is trained with the model.
        cost: as in `soft_dtw`.
        warp_penalty: as in `soft_dtw`. It keeps a pattern from matching just a step or two.
        steps: as in `soft_dtw`, with the pattern as x.

    Attributes:
        patterns: the parameter, `[count, length, features]`.
        lengths: `[count]`, the steps of each pattern that are used.

    >>> embedding = softdtw.nn.PatternEmbedding(count=16, length=10, features=3)
    >>> embedding(torch.randn(8, 100, 3)).shape
    torch.Size([8, 16])
    """

    lengths: Tensor
    steps: StepRule = None  # a pickle of release 0.1.0 has none

    def __init__(
        self,
        count: int,
        length: int,
        features: int = 1,
        *,
        gamma: float | Tensor = 0.1,
        cost: Cost = "sqeuclidean",
        warp_penalty: float | Tensor = 0.0,
        steps: StepRule = None,
    ) -> None:
        super().__init__()
        for name, size in (("count", count), ("length", length), ("features", features)):
            check_count(size, name)
        check_options(cost, PathOptions(gamma, None, warp_penalty, steps))
        walks = torch.randn(count, length, features).cumsum(1) * (2 / length) ** 0.5
        self.patterns = torch.nn.Parameter(walks)
        self.register_buffer("lengths", torch.full((count,), length))
        self.gamma, self.cost, self.warp_penalty, self.steps = gamma, cost, warp_penalty, steps

    @classmethod
    def from_patterns(
        cls,
        patterns: Series,
        *,
        gamma: float | Tensor = 0.1,
        cost: Cost = "sqeuclidean",
        warp_penalty: float | Tensor = 0.0,
        steps: StepRule = None,
    ) -> Self:
        """Start from a copy of `[count, length]`, `[count, length, features]` or a list.

        The patterns in a list may differ in length. The options are those of the constructor.

        >>> embedding = softdtw.nn.PatternEmbedding.from_patterns([[0, 2, 0], [5, 6]], gamma=0)
        >>> embedding(torch.tensor([1.0, 0.0, 2.0, 2.0, 0.0, 4.0])).tolist()
        [-0.0, -2.5]
        """
        given = as_set(patterns, None, "patterns")
        values = given.filled().detach().clone()
        if not values.isfinite().all():
            raise ValueError("patterns must be finite; pass a list if their lengths differ")
        count, length, features = values.shape
        embedding = cls(
            count, length, features, gamma=gamma, cost=cost, warp_penalty=warp_penalty, steps=steps
        )
        embedding.patterns = torch.nn.Parameter(values)
        embedding.lengths = given.counts().clone()
        return embedding

    def forward(self, x: Series, lengths: Lengths = None) -> Tensor:
        """`[..., count]` for `[..., time, features]`, a list of series or a `PackedSequence`."""
        problem = self._problem(x, lengths, self.gamma)
        return -problem.result(problem.value()) / self.lengths

    @torch.no_grad()
    def matches(self, x: Series, lengths: Lengths = None) -> Tensor:
        """`[..., count, 2]`: the steps `start:stop` of each series that a pattern matches best.

        It is 0:0 where there is no finite match.

        >>> embedding = softdtw.nn.PatternEmbedding.from_patterns([[0, 2, 0], [5, 6]])
        >>> embedding.matches(torch.tensor([1.0, 0.0, 2.0, 2.0, 0.0, 4.0])).tolist()
        [[1, 5], [5, 6]]
        """
        problem = self._problem(x, lengths, gamma=0.0)
        start, stop = problem.spans().to(problem.like.device).long().unbind(-1)
        return torch.stack([start[..., 0], stop.amax(-1)], -1)

    def _problem(self, x: Series, lengths: Lengths, gamma: float | Tensor) -> Problem:
        """Every pattern against every series, by broadcasting."""
        series = as_batch(batched(x, "x", one_series=True), lengths, "x", "lengths")
        features, expected = series.values.shape[-1], self.patterns.shape[-1]
        if not series.values.numel():  # an empty list says nothing of its features
            empty = self.patterns.new_empty(*series.values.shape[:-1], expected)
            series = as_batch(empty, None, "x")
        elif features != expected and not callable(self.cost):
            raise ValueError(
                f"x must be [..., time, features] with {expected} features like the patterns, "
                f"got shape {tuple(series.values.shape)}"
            )
        counts = None if series.lengths is None else series.lengths[..., None]
        patterns = Batch(as_floats(self.patterns, "patterns"), self.lengths)
        return Problem.of_series(
            *matched(patterns, Batch(series.values.unsqueeze(-3), counts), ("the layer", "x")),
            self.cost,
            PathOptions(gamma, None, self.warp_penalty, self.steps, subsequence=True),
        )

    def extra_repr(self) -> str:
        count, length, features = self.patterns.shape
        return f"{count=}, {length=}, {features=}"
