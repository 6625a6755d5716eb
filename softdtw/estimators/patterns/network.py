"""The model: similarities to patterns in many views, and a linear classifier on them."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from softdtw.core.inputs import Batch
from softdtw.estimators.patterns.recordings import Inputs
from softdtw.estimators.patterns.sizes import binned_sizes
from softdtw.estimators.patterns.views import Scale, View
from softdtw.nn import PatternEmbedding

FARTHEST = 1e6  # standard deviations: squared and summed, this still fits in float32


class PatternGroup(nn.Module):
    """The patterns that share a view.

    `mean` and `spread` standardise each channel. `importance` scales each pattern's similarity,
    so that the weight decay bears harder on the doubtful ones.
    """

    mean: Tensor
    spread: Tensor
    importance: Tensor

    def __init__(
        self,
        view: View,
        embedding: PatternEmbedding,
        mean: Tensor,
        spread: Tensor,
        importance: Tensor,
    ) -> None:
        super().__init__()
        self.view, self.embedding = view, embedding
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread)
        self.register_buffer("importance", importance)


def standardized(channels: Batch, mean: Tensor, spread: Tensor) -> Batch:
    """Float32 is enough once the offset and units are gone."""
    values = ((channels.values - mean) / spread).clamp(-FARTHEST, FARTHEST)
    return Batch(values.float(), channels.lengths)


class PatternNetwork(nn.Module):
    """From `Inputs` to `[count, classes]` logits.

    Where the patterns are blind to a series' size, the classifier also gets that, in `size_bins`.
    """

    size_bins: Tensor

    def __init__(self, groups: list[PatternGroup], size_bins: Tensor, classes: int) -> None:
        super().__init__()
        count = sum(len(group.embedding.patterns) for group in groups)
        self.groups: Any = nn.ModuleList(groups)
        self.standardize = nn.BatchNorm1d(count, affine=False, momentum=0.2, dtype=torch.float32)
        self.register_buffer("size_bins", size_bins)
        self.linear = nn.Linear(count + len(size_bins), classes, dtype=torch.float32)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    @classmethod
    def restored(
        cls, views: list[View], state: dict[str, Tensor], **options: float
    ) -> "PatternNetwork":
        """The network that had this `state_dict`. The options are those of `PatternEmbedding`."""
        groups = []
        for index, view in enumerate(views):
            names = ("embedding.patterns", "mean", "spread", "importance")
            patterns, *buffers = (state[f"groups.{index}.{name}"].clone() for name in names)
            embedding = PatternEmbedding.from_patterns(list(patterns), **options)
            groups.append(PatternGroup(view, embedding, *buffers))
        network = cls(groups, state["size_bins"].clone(), len(state["linear.bias"]))
        network.load_state_dict(state)
        return network

    def forward(self, inputs: Inputs) -> Tensor:
        return self.logits(inputs, self.similarities(inputs))

    def logits(self, inputs: Inputs, similarities: Tensor) -> Tensor:
        if not len(self.size_bins):
            return self.linear(similarities)
        return self.linear(torch.cat([similarities, binned_sizes(inputs, self.size_bins)], 1))

    def similarities(self, inputs: Inputs) -> Tensor:
        """`[count, patterns]`, standardised over the training series and scaled by importance."""
        found = [group.embedding(series) for group, series in self._seen_by_groups(inputs)]
        importance = torch.cat([group.importance for group in self.groups])
        return self.standardize(torch.cat(found, 1)) * importance

    @torch.no_grad()
    def calibrate(self, inputs: Inputs) -> None:
        """Start the running statistics from these series, so that a short training is usable."""
        momentum, self.standardize.momentum = self.standardize.momentum, 1.0
        self.similarities(inputs)
        self.standardize.momentum = momentum

    def matches(self, inputs: Inputs) -> Tensor:
        """`[count, patterns, 2]`: the steps `start:stop` of the series that each matches best."""
        found = [
            group.embedding.matches(series) * group.view.stride
            for group, series in self._seen_by_groups(inputs)
        ]
        return torch.cat(found, 1).minimum(inputs.lengths[:, None, None])

    def pattern_views(self) -> list[View]:
        """The view of each pattern."""
        return [group.view for group in self.groups for _ in group.embedding.lengths]

    def _seen_by_groups(self, inputs: Inputs) -> Iterator[tuple[PatternGroup, Batch]]:
        scale = None
        for group in self.groups:
            if scale is None or scale.stride != group.view.stride:
                scale = Scale(inputs, group.view.stride)
            yield group, standardized(scale.channels(group.view), group.mean, group.spread)
