"""Starting patterns: stretches, at every scale, that recur in one class and not in the others."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from softdtw.core.inputs import Batch
from softdtw.estimators.patterns.candidates import first_views, stretches, strides, variation
from softdtw.estimators.patterns.network import PatternGroup, standardized
from softdtw.estimators.patterns.recordings import Inputs
from softdtw.estimators.patterns.sizes import readings
from softdtw.estimators.patterns.views import Scale, View
from softdtw.nn import PatternEmbedding

SERIES_PER_CLASS = 50  # enough to score a candidate
FEWEST_CANDIDATES = 24  # cut from a view at a time
ROUNDS, LEADERS, VARIATIONS = 2, 12, 5  # of the search around the best candidates


class Choice(NamedTuple):
    candidate: int
    label: int
    importance: float
    """From 0 to 1, which the best candidate of each class has."""


@torch.no_grad()
def discover(
    inputs: Inputs,
    targets: Tensor,
    patterns_per_class: int,
    resolution: int | None,
    random: np.random.Generator,
    *,
    gamma: float,
    warp_penalty: float,
) -> list[PatternGroup]:
    """Try random stretches in every view, then more around the best, and keep the most telling."""
    sample = _sample(targets, random)
    search = Search(inputs.select(sample), targets[sample], resolution, warp_penalty, random)
    for view, count in first_views(search.inputs, list(search.scales), readings(inputs)):
        search.try_stretches(view, count)
    for _ in range(ROUNDS):
        leaders = search.best(max(1, LEADERS // len(targets.unique())))
        for index in random.permutation(len(leaders))[:LEADERS]:
            search.look_around(leaders[index])

    kept = defaultdict(list)
    for choice in search.best(patterns_per_class):
        view, pattern = search.candidates[choice.candidate]
        kept[view].append((pattern, choice.importance))
    groups = []
    for view in sorted(kept):  # by stride, so that the network averages once for each
        patterns, importance = zip(*kept[view], strict=True)
        embedding = PatternEmbedding.from_patterns(patterns, gamma=gamma, warp_penalty=warp_penalty)
        weights = torch.tensor(importance, dtype=torch.float32)
        groups.append(PatternGroup(view, embedding, *search.standardizations[view], weights))
    return groups


class Search:
    """Candidates cut from some series, and the similarity of each series to each."""

    def __init__(
        self,
        inputs: Inputs,
        targets: Tensor,
        resolution: int | None,
        warp_penalty: float,
        random: np.random.Generator,
    ) -> None:
        self.inputs, self.targets = inputs, targets
        self.warp_penalty, self.random = warp_penalty, random
        self.scales = {each: Scale(inputs, each) for each in strides(inputs.lengths, resolution)}
        self.standardizations: dict[View, tuple[Tensor, Tensor]] = {}
        self.candidates: list[tuple[View, Tensor]] = []
        self.similarities: list[Tensor] = []

    def try_stretches(self, view: View, count: int = 0, spans: Tensor | None = None) -> None:
        """Add candidates from a view, near the `[series, 2]` steps `start:stop` if given."""
        series = self._series(view)
        cut = stretches(series, view, max(count, FEWEST_CANDIDATES), self.random, spans)
        self.similarities.append(self._embedding(cut)(series))
        self.candidates += [(view, pattern) for pattern in cut]

    def look_around(self, leader: Choice) -> None:
        """Add candidates from where a good one matches in its class, in views like its own.

        A short motif in a long series is seldom cut well at random, but is often cut in part.
        """
        view, pattern = self.candidates[leader.candidate]
        spans = self._embedding([pattern]).matches(self._series(view))[:, 0] * view.stride
        spans = spans * (self.targets == leader.label)[:, None]
        others = [variation(view, list(self.scales), self.random) for _ in range(VARIATIONS)]
        for each in (view, *others):
            self.try_stretches(each, spans=spans)

    def best(self, count: int) -> list[Choice]:
        # Among many features, some single one fits by chance. The best of k times as many normal
        # draws is higher by about log(k) / 3 standard deviations.
        features = torch.tensor([len(view.features) for view, _ in self.candidates])
        handicaps = (features.max() / features).log().where(features > 0, 0) / 3
        similarities = torch.cat(self.similarities, 1)
        return most_telling(similarities, self.targets, count, handicaps.to(similarities))

    def _series(self, view: View) -> Batch:
        scale = self.scales[view.stride]
        if view not in self.standardizations:
            self.standardizations[view] = scale.standardization(view)
        return standardized(scale.channels(view), *self.standardizations[view])

    def _embedding(self, patterns: list[Tensor]) -> PatternEmbedding:
        return PatternEmbedding.from_patterns(patterns, gamma=0.0, warp_penalty=self.warp_penalty)


def most_telling(
    similarities: Tensor, targets: Tensor, count: int, handicaps: Tensor
) -> list[Choice]:
    """For each class, `count` columns of `[series, candidates]` that are high for it alone.

    A column's merit is its mean rank in the class, less its handicap in standard errors.
    """
    # Ranks, so that a candidate's exact match in its own series counts as just one good match.
    ranks = similarities.argsort(dim=0, stable=True).argsort(0).float()
    classes = int(targets.max()) + 1
    means = torch.stack([ranks[targets == label].mean(0) for label in range(classes)])
    # Good candidates all follow the class. Two repeat each other if they also err together.
    errors = torch.nn.functional.normalize(ranks - means[targets], dim=0)
    chosen, taken = [], torch.zeros_like(means[0], dtype=torch.bool)
    standard_errors = len(targets) * ((1 / targets.bincount() - 1 / len(targets)) / 12).sqrt()
    merits = means - ranks.mean(0) - standard_errors[:, None] * handicaps
    for label, merit in enumerate(merits.clamp(min=1e-6)):
        # Cubed, or a few sound patterns are outvoted by the many that fit the sample by chance.
        importance, likeness = (merit / merit.max()) ** 3, torch.zeros_like(merit)
        for _ in range(min(count, len(merit) // classes)):
            best = int((importance * (1 - likeness**2)).masked_fill(taken, -1).argmax())
            chosen.append(Choice(best, label, float(importance[best])))
            taken[best] = True
            likeness = likeness.maximum(errors[:, best] @ errors).clamp(max=0.999)
    return chosen


def _sample(targets: Tensor, random: np.random.Generator) -> Tensor:
    """Some series of each class, shuffled so that tied ranks favour no class."""
    labels = targets.cpu().numpy()
    members = (random.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels))
    sample = np.concatenate([each[:SERIES_PER_CLASS] for each in members])
    return torch.from_numpy(random.permutation(sample)).to(targets.device)
