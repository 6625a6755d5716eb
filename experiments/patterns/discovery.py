"""Starting patterns: subsequences that recur in one class and not in the others."""

import torch
from torch import Tensor

import softdtw

SHARES = (0.1, 0.2, 0.3)  # the lengths of candidates, as shares of a typical series
CANDIDATES_PER_PATTERN = 20
SERIES_PER_CLASS = 50  # enough to score a candidate


def random_subsequences(series: list[Tensor], count: int) -> list[Tensor]:
    """`count` pieces, cut from the series in turn."""
    typical = sum(map(len, series)) / len(series)
    pieces = []
    for k in range(count):
        source, share = series[k % len(series)], SHARES[int(torch.randint(len(SHARES), ()))]
        length = min(max(3, round(share * typical)), len(source))
        start = int(torch.randint(len(source) - length + 1, ()))
        pieces.append(source[start : start + length])
    return pieces


@torch.no_grad()
def discover(series: list[Tensor], labels: Tensor, count: int, warp_penalty: float) -> list[Tensor]:
    """`count` patterns for each class, in the order of the classes."""
    groups = [(labels == label).nonzero()[:, 0] for label in labels.unique()]
    sample = torch.cat([group[torch.randperm(len(group))[:SERIES_PER_CLASS]] for group in groups])
    series, labels = [series[k] for k in sample.tolist()], labels[sample]

    patterns = []
    for label in labels.unique():
        inside = labels == label
        members = [each for each, own in zip(series, inside, strict=True) if own]
        candidates = random_subsequences(members, CANDIDATES_PER_PATTERN * count)
        similarity = softdtw.nn.PatternEmbedding.from_patterns(
            candidates, gamma=0.0, warp_penalty=warp_penalty
        )(series)
        # Ranks, so that a candidate's exact match in its own series counts as just one good match.
        ranks = similarity.argsort(dim=0, stable=True).argsort(0) / len(series)
        merit = ranks[inside].mean(0) - ranks[~inside].mean(0)
        likeness = torch.corrcoef(ranks.T).clamp(min=0)
        chosen = [int(merit.argmax())]
        while len(chosen) < count:  # discount those that repeat what a chosen one says
            worth = merit * (1 - likeness[chosen].amax(0) ** 2)
            worth[chosen] = -torch.inf
            chosen.append(int(worth.argmax()))
        patterns += [candidates[k] for k in chosen]
    return patterns
