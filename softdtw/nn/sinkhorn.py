"""The Sinkhorn divergence as a loss module."""

from typing import Any

from torch import Tensor

from softdtw.core.inputs import Lengths, Series
from softdtw.core.options import PathOptions
from softdtw.divergences import soft_dtw_divergence
from softdtw.functional import soft_dtw
from softdtw.nn.base import Loss, check_options
from softdtw.nn.defaults import GAMMA, chosen_loss
from softdtw.nn.inputs import batched, with_gaps, without_masked
from softdtw.sets.metrics import Metric, MetricFunction, as_metric
from softdtw.sets.transport import check_epsilon, sinkhorn_divergence, sinkhorn_divergence_from_cost


class SinkhornLoss(Loss):
    """`sinkhorn_divergence` between the sets `[p, n, features]` and `[q, m, features]`: a scalar.

    Without a `metric`, the price of moving one series onto another is that of `SoftDTWLoss()`.
    Other keywords go to the metric, and are attributes like the options of any loss.

    >>> samples, data = torch.randn(6, 20, 2, requires_grad=True), torch.randn(8, 24, 2)
    >>> softdtw.nn.SinkhornLoss()(samples, data).backward()
    """

    def __init__(
        self, metric: MetricFunction | None = None, epsilon: float | None = None, **options: Any
    ) -> None:
        if "reduction" in options:
            raise TypeError("SinkhornLoss takes no reduction: two sets have one loss")
        super().__init__("mean")
        check_epsilon(epsilon)
        options = options if metric else {"gamma": GAMMA, **options}
        self.metric, self.epsilon, self._option_names = metric, epsilon, tuple(options)
        for name, option in options.items():
            setattr(self, name, option)
        function, chosen = self._chosen()
        if type(resolved := as_metric(function, chosen)) is not Metric:
            shared = {k: each for k, each in resolved.options.items() if k in PathOptions._fields}
            check_options("sqeuclidean", PathOptions(**shared))

    def _chosen(self) -> tuple[MetricFunction, dict[str, Any]]:
        # In a pickle of release 0.1.0, the names include these two.
        names = (name for name in self._option_names if name not in ("metric", "epsilon"))
        options = {name: getattr(self, name) for name in names}
        if self.metric is not None:
            return self.metric, options
        divergence, options["warp_penalty"] = chosen_loss(
            options.pop("divergence", None),
            *map(options.get, ("gamma", "cost", "warp_penalty", "steps", "subsequence")),  # type: ignore[arg-type]
        )
        return soft_dtw_divergence if divergence else soft_dtw, options

    def forward(
        self,
        xs: Series,
        ys: Series,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
        mask: Any = None,
    ) -> Tensor:
        """The loss of two padded sets, lists of series or `PackedSequence`s.

        `mask`, `[count, time]`, drops steps from two sets of that shape, as in `SoftDTWLoss`.
        """
        xs, ys, (metric, options) = batched(xs, "xs"), batched(ys, "ys"), self._chosen()
        if mask is not None:
            first, read = as_metric(metric, options).read(with_gaps(xs, "xs"), x_lengths, "xs", 0)
            second, read = read.read(with_gaps(ys, "ys"), y_lengths, "ys", 1)
            first, second, counted = without_masked(first, second, mask, read.takes_matrices)
            metric, options = read.function, read.options
            chosen = counted.nonzero()[:, 0]
            xs, ys, x_lengths, y_lengths = first.select(chosen), second.select(chosen), None, None
            if not len(chosen):
                return xs.values.sum()
        return sinkhorn_divergence(
            xs, ys, metric, self.epsilon, x_lengths=x_lengths, y_lengths=y_lengths, **options
        )

    def from_cost(self, across: Tensor, within_x: Tensor, within_y: Tensor) -> Tensor:
        """The loss from `[p, q]`, `[p, p]` and `[q, q]` matrices of costs computed elsewhere."""
        return sinkhorn_divergence_from_cost(across, within_x, within_y, self.epsilon)

    def shown_options(self) -> dict[str, Any]:
        metric, options = self._chosen()
        return {"metric": metric, "epsilon": self.epsilon, **options}
