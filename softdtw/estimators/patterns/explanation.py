"""What in a series spoke for its class."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from softdtw.core.inputs import Batch
from softdtw.estimators.patterns.network import PatternGroup, PatternNetwork
from softdtw.estimators.patterns.recordings import Event, Inputs

STRETCHES = 3  # named for a series, at most
MINOR = 0.4  # whatever has less than this share of the strongest one's votes is left out


class Explanation(NamedTuple):
    """Why a series got its class. A pattern's absence can count too, but has no place to show."""

    label: Any
    """The predicted class."""
    probability: float
    evidence: np.ndarray
    """`[time]`: the votes for that class, in logits, each spread over its pattern's match."""
    stretches: list[tuple[int, int]]
    """The steps `start:stop` on which most votes agree, strongest first."""
    features: list[int]
    """The features in which the voting patterns stand out, strongest first."""
    events: list[Event]
    """The entries of the log that those patterns match, strongest first."""


@torch.no_grad()
def explanations(
    network: PatternNetwork, inputs: Inputs, classes: list[Any], logs: list[list[Event]]
) -> Iterator[Explanation]:
    """A pattern votes if it is closer than usual, and its weight favours the predicted class."""
    similarities = network.similarities(inputs)
    probabilities, predicted = network.logits(inputs, similarities).double().softmax(1).max(1)
    weights = network.linear.weight - network.linear.weight.mean(0)
    all_votes = weights[predicted, : similarities.shape[1]].relu() * similarities.relu()
    views = network.pattern_views()
    shares = np.concatenate([_shares(each, inputs.values.shape[2]) for each in network.groups])
    watching = {
        code: [code in view.events for view in views]
        for code in inputs.event_codes.unique().tolist()
    }

    columns = predicted, probabilities, all_votes, network.matches(inputs), *inputs[1:]
    for log, label, probability, votes, matches, length, steps, codes in zip(
        logs, *(each.numpy(force=True) for each in columns), strict=True
    ):
        around = (matches[:, 0] <= steps[:, None]) & (steps[:, None] < matches[:, 1])
        watched = np.array([watching[code] for code in codes], bool).reshape(around.shape)
        yield Explanation(
            classes[label],
            float(probability),
            _evidence(votes, matches, length),
            _stretches(votes, matches),
            _leading(votes @ shares),
            [log[each] for each in _leading((around & watched) @ votes, 0.1 * votes.sum())],
        )


def _shares(group: PatternGroup, features: int) -> np.ndarray:
    """`[patterns, features]`: a vote is shared out by how far a pattern strays from the mean."""
    steps = Batch(group.embedding.patterns, group.embedding.lengths)
    squares = (steps.values.square() * steps.mask()[..., None]).sum(1).numpy(force=True)
    shares = squares @ (np.array(group.view.sources())[:, None] == np.arange(features))
    return shares / shares.sum(1, keepdims=True).clip(min=1e-30)


def _evidence(votes: np.ndarray, matches: np.ndarray, length: int) -> np.ndarray:
    """`[length]` from the patterns' `votes` and their `[patterns, 2]` matches."""
    evidence = np.zeros(length)
    for vote, (start, stop) in zip(votes[votes > 0], matches[votes > 0], strict=True):
        evidence[start:stop] += vote / max(stop - start, 1)
    return evidence


def _stretches(votes: np.ndarray, matches: np.ndarray) -> list[tuple[int, int]]:
    """The matches that have most votes, counting those of the matches that nearly coincide."""
    starts, stops = matches.T
    shared = (np.minimum.outer(stops, stops) - np.maximum.outer(starts, starts)).clip(min=0)
    spanned = np.maximum.outer(stops, stops) - np.minimum.outer(starts, starts)
    overlap = shared / spanned.clip(min=1)
    support = (overlap @ votes) * (votes > 0)
    least, found = MINOR * support.max(), list[tuple[int, int]]()
    while len(found) < STRETCHES and support.max() > least:
        best = support.argmax()
        found.append((int(starts[best]), int(stops[best])))
        support[shared[best] > 0] = 0
    return found


def _leading(votes: np.ndarray, least: float = 0) -> list[int]:
    """The indices of the votes that are above `least` and not minor, largest first."""
    least = max(least, MINOR * votes.max(initial=0))
    return [int(index) for index in np.argsort(-votes, kind="stable") if votes[index] > least]
