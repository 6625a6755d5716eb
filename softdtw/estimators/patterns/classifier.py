"""Classification by learned patterns."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from softdtw.core.checks import check_count
from softdtw.estimators.base import SeriesEstimator, encoded_labels, seed_from
from softdtw.estimators.patterns.discovery import discover
from softdtw.estimators.patterns.explanation import Explanation, explanations
from softdtw.estimators.patterns.network import PatternNetwork
from softdtw.estimators.patterns.recordings import Inputs, as_inputs, event_names_in, logs_in
from softdtw.estimators.patterns.sizes import size_bins
from softdtw.estimators.patterns.views import View

PATTERNS, FEWEST_PER_CLASS = 300, 6
STEPS_IN_A_BATCH, SMALLEST_BATCH, LARGEST_BATCH = 30_000, 48, 512
DECAY = 5.0  # over the number of series: the same prior, whatever the amount of data


class Examples(NamedTuple):
    """A checked training set."""

    inputs: Inputs
    targets: Tensor


class PatternClassifier(ClassifierMixin, SeriesEstimator):
    """A linear classifier on a series' similarities to short patterns, at every scale.

    The patterns start as stretches of the training series, and are trained with the classifier
    through subsequence soft-DTW. `explain` says where they matched. `X` may be a list of
    `Recording`, and patterns then span numbers and events. The data's units do not matter.

    Args:
        patterns_per_class: by default 300 patterns are shared out, at least 6 to a class.
        gamma: the temperature of soft-DTW, on standardised channels.
        warp_penalty: the price of a step that stretches or squeezes a pattern.
        resolution: to save time, skip the scales at which a series has more steps than this.
        max_iter: the number of training steps.
        batch_size: the series in a step. By default from 48 long ones to 512 short ones.
        learning_rate: Adam's, for the classifier.
        pattern_learning_rate: Adam's, for the patterns; 0 keeps them as they were found.
        weight_decay: the L2 penalty on the classifier. By default 5 over the number of series.
        random_state: an integer, a `RandomState`, or None for a new draw.

    Attributes:
        classes_: the sorted labels.
        event_names_: the sorted names in the training logs. Others are ignored.
        network_: the torch module.

    >>> from softdtw.estimators import PatternClassifier
    >>> series = 0.1 * torch.randn(20, 40)
    >>> series[:10, 25:29] += 2
    >>> classifier = PatternClassifier(5, max_iter=10).fit(series, ["bump"] * 10 + ["flat"] * 10)
    >>> (why,) = classifier.explain(series[:1])
    >>> start, stop = why.stretches[0]
    >>> why.label, start < 29 and 25 < stop
    ('bump', True)
    """

    def __init__(
        self,
        patterns_per_class: int | None = None,
        *,
        gamma: float = 0.5,
        warp_penalty: float = 1.0,
        resolution: int | None = None,
        max_iter: int = 60,
        batch_size: int | None = None,
        learning_rate: float = 0.05,
        pattern_learning_rate: float = 0.1,
        weight_decay: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.patterns_per_class, self.resolution = patterns_per_class, resolution
        self.gamma, self.warp_penalty = gamma, warp_penalty
        self.max_iter, self.batch_size, self.weight_decay = max_iter, batch_size, weight_decay
        self.learning_rate, self.pattern_learning_rate = learning_rate, pattern_learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Find and train patterns for the series or recordings `X` and their labels `y`."""
        with torch.inference_mode(False), torch.enable_grad():
            examples = self.start(X, y)
            optimizer = self.optimizer(examples)
            schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.max_iter)
            self.network_.train()
            for _ in range(self.max_iter):
                order = torch.from_numpy(self._random.permutation(len(examples.targets)))
                self.loss(examples, order)[0].backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
        self.n_iter_ = self.max_iter
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[count, classes]`: the probability of each of `classes_`."""
        with torch.no_grad():
            logits = torch.cat([self.network_(inputs) for inputs in self._chunks(X)])
        return logits.double().softmax(1).numpy(force=True)

    def predict(self, X: Any) -> np.ndarray:
        """`[count]`: the likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def explain(self, X: Any) -> list[Explanation]:
        """For each series, its class and the stretches, features and events that spoke for it."""
        found, logs = list[Explanation](), iter(logs_in(X))
        for inputs in self._chunks(X):
            own = [next(logs, []) for _ in inputs.lengths]
            found += explanations(self.network_, inputs, self.classes_.tolist(), own)
        return found

    # The parts of `fit`, for a training loop of your own, such as Lightning's.

    def start(self, X: Any, y: Any) -> Examples:
        """Find the starting patterns, and make an untrained `network_` of them."""
        self._check_options()
        names = event_names_in(X)
        inputs = as_inputs(X, names)
        classes, indices = encoded_labels(y, len(inputs.lengths))
        if len(classes) < 2:
            raise ValueError(f"y must hold at least two classes, got one class: {classes[0]}")
        targets = torch.from_numpy(indices).to(inputs.lengths)
        count = self.patterns_per_class or max(PATTERNS // len(classes), FEWEST_PER_CLASS)
        self._random = np.random.default_rng(seed_from(self.random_state))
        with torch.random.fork_rng(devices=[]):  # new layers draw weights that are then replaced
            groups = discover(
                inputs, targets, count, self.resolution, self._random, **self._alignment_options()
            )
            self.network_ = PatternNetwork(groups, size_bins(inputs), len(classes)).to(
                targets.device
            )
        size = min(self._batch_size(inputs), len(targets))
        self.network_.calibrate(
            inputs.select(torch.arange(size).to(targets) * len(targets) // size)
        )
        self.classes_, self.event_names_, self._features = classes, names, inputs.values.shape[2]
        return Examples(inputs, targets)

    def optimizer(self, examples: Examples) -> torch.optim.Optimizer:
        """Adam over `network_`. `fit` lowers its learning rates to 0 along half a cosine."""
        decay = DECAY / len(examples.targets) if self.weight_decay is None else self.weight_decay
        groups: list[dict[str, Any]] = [
            {"params": self.network_.groups.parameters(), "lr": self.pattern_learning_rate},
            {"params": self.network_.linear.parameters(), "weight_decay": decay},
        ]
        return torch.optim.Adam(groups, self.learning_rate)

    def loss(self, examples: Examples, order: Tensor) -> tuple[Tensor, Tensor]:
        """The cross-entropy and the accuracy on a batch: the first examples of a random `order`."""
        batch = order[: self._batch_size(examples.inputs)].to(examples.targets.device)
        logits = self.network_(examples.inputs.select(batch).to(self._device()))
        targets = examples.targets[batch].to(logits.device)
        accuracy = (logits.argmax(1) == targets).float().mean()
        return torch.nn.functional.cross_entropy(logits, targets), accuracy

    def layout(self) -> dict[str, Any]:
        """What `restore` needs beside the `state_dict` of `network_`, as plain data."""
        return {
            "classes": self.classes_.tolist(),
            "event_names": self.event_names_,
            "features": self._features,
            "views": [group.view._asdict() for group in self.network_.groups],
        }

    def restore(self, layout: dict[str, Any], state: dict[str, Tensor]) -> Self:
        """Become the fitted classifier that had this `layout` and this `state_dict`."""
        views = [View(**each) for each in layout["views"]]
        self.network_ = PatternNetwork.restored(views, state, **self._alignment_options())
        self.classes_, self.event_names_ = np.array(layout["classes"]), layout["event_names"]
        self._features = layout["features"]
        return self

    def _chunks(self, X: Any) -> Iterator[Inputs]:
        """New series, a batch at a time to bound the memory, with the network set to predict."""
        check_is_fitted(self)
        inputs = as_inputs(X, self.event_names_, self._features)
        self.network_.eval()
        indices = torch.arange(len(inputs.lengths), device=inputs.lengths.device)
        for chunk in indices.split(self._batch_size(inputs)):
            yield inputs.select(chunk).to(self._device())

    def _batch_size(self, inputs: Inputs) -> int:
        fitting = STEPS_IN_A_BATCH * len(inputs.lengths) // int(inputs.lengths.sum())
        return self.batch_size or min(max(fitting, SMALLEST_BATCH), LARGEST_BATCH)

    def _device(self) -> torch.device:
        return self.network_.linear.weight.device

    def _alignment_options(self) -> dict[str, float]:
        return {"gamma": self.gamma, "warp_penalty": self.warp_penalty}

    def _check_options(self) -> None:
        check_count(self.max_iter, "max_iter")
        for name, least in (("patterns_per_class", 1), ("resolution", 2), ("batch_size", 2)):
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name, least)
        rates = ("learning_rate", "pattern_learning_rate", "weight_decay")
        for name in ("gamma", "warp_penalty", *rates):
            value = getattr(self, name)
            if (name, value) != ("weight_decay", None) and not (
                isinstance(value, Real) and 0 <= float(value) < math.inf
            ):
                raise ValueError(f"{name} must be finite and at least 0, got {value!r}")
