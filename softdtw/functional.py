"""Soft and hard DTW, their alignments and their paths."""

from typing import Any

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core.costs import Cost
from softdtw.core.inputs import Lengths, Series
from softdtw.core.options import PathOptions, Subsequence, hard_gamma
from softdtw.core.paths import paths_from_spans
from softdtw.core.problem import Problem
from softdtw.steps import StepRule


def soft_dtw(
    x: Series,
    y: Series,
    *,
    gamma: float | Tensor = 1.0,
    cost: Cost = "sqeuclidean",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Tensor:
    """The soft minimum, over all warping paths, of the summed cost (Cuturi and Blondel, 2017).

    It can be negative and is not smallest at `x == y`; as a loss, prefer `nn.SoftDTWLoss`.

    Args:
        x: `[..., n, features]`, `[n]`, a list of series or a `PackedSequence`.
        y: the same with m steps. The leading dimensions of `x` and `y` broadcast.
        gamma: the temperature, in the units of the cost; 0 is hard DTW. A tensor, with one value
            or one for each pair, gets its gradient.
        cost: `"sqeuclidean"`, `"euclidean"`, `"l1"`, `"cosine"`, or a function from the two
            padded batches to `[..., n, m]`.
        x_lengths: `[...]`, the steps of each padded series. The padding may hold anything.
        y_lengths: the same for `y`.
        band: a Sakoe-Chiba radius, a tensor with one radius for each pair, or `Itakura`.
        warp_penalty: added for each step that is not diagonal. A tensor gets its gradient.
        steps: `"monotonic"`, in which each step of x gets exactly one step of y; `"symmetric2"`,
            which counts a diagonal step's cost twice; or your own `Steps`.
        subsequence: the stretch of `y` that all of `x` matches: any with True, one that begins
            with `y` for `"prefix"`, and one that ends with it for `"suffix"`.

    Returns:
        `[...]`, float64 for float64 inputs and otherwise float32.

    >>> x, y = torch.randn(8, 50, 3, requires_grad=True), torch.randn(8, 60, 3)
    >>> softdtw.soft_dtw(x, y, gamma=0.1).sum().backward()
    >>> x.grad.shape
    torch.Size([8, 50, 3])
    """
    options = PathOptions(gamma, band, warp_penalty, steps, subsequence)
    return Problem.of_pair(x, y, x_lengths, y_lengths, cost, options).rounded_value()


def dtw(
    x: Series,
    y: Series,
    *,
    gamma: float = 0.0,
    cost: Cost = "sqeuclidean",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Tensor:
    """The summed cost of the best warping path, `[...]`, with no square root.

    Shapes and options are those of `soft_dtw`, but `gamma` has to be 0. The gradient is that of the
    best path's cost.

    >>> softdtw.dtw(torch.tensor([0.0, 1.0, 2.0]), torch.tensor([0.0, 0.0, 1.0, 4.0]))
    tensor(4.)
    """
    options = PathOptions(hard_gamma(gamma), band, warp_penalty, steps, subsequence)
    return Problem.of_pair(x, y, x_lengths, y_lengths, cost, options).rounded_value()


def alignment(
    x: Series,
    y: Series,
    *,
    gamma: float | Tensor = 1.0,
    cost: Cost = "sqeuclidean",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Tensor:
    """`[..., n, m]`: the probability that the path visits each cell. It is differentiable.

    Shapes and options are those of `soft_dtw`.

    >>> softdtw.alignment(torch.tensor([0.0, 1.0]), torch.tensor([0.0, 0.0, 1.0]), gamma=0)
    tensor([[1., 1., 0.],
            [0., 0., 1.]])
    """
    options = PathOptions(gamma, band, warp_penalty, steps, subsequence)
    problem = Problem.of_pair(x, y, x_lengths, y_lengths, cost, options)
    return problem.result(problem.value_and_alignment()[1])


@torch.no_grad()
def warping_path(
    x: Series,
    y: Series,
    *,
    gamma: float = 0.0,
    cost: Cost = "sqeuclidean",
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Any:
    """The best path as `[steps, 2]` indices into `x` and `y`; nested lists of them for a batch.

    Shapes and options are those of `dtw`. Followed back from its end, the path prefers the
    diagonal, then a step in `x`, then a step in `y`. It is empty if DTW is not finite.

    >>> softdtw.warping_path(torch.tensor([0.0, 1.0]), torch.tensor([0.0, 0.0, 1.0])).tolist()
    [[0, 0], [0, 1], [1, 2]]
    """
    options = PathOptions(hard_gamma(gamma), band, warp_penalty, steps, subsequence)
    problem = Problem.of_pair(x, y, x_lengths, y_lengths, cost, options)
    return paths_from_spans(problem.spans(), problem.like.device)


def soft_dtw_from_cost(
    cost: Any,
    *,
    gamma: float | Tensor = 1.0,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Tensor:
    """Soft-DTW, `[...]`, of a `[..., n, m]` table of costs, in which `+inf` forbids a cell.

    The options are those of `soft_dtw`. With minus the log-probabilities of `[frames, tokens]` and
    `steps="monotonic"`, this is the forward-sum loss.

    >>> softdtw.soft_dtw_from_cost(torch.tensor([[1.0, 5.0], [5.0, 2.0]]), gamma=0)
    tensor(3.)
    """
    options = PathOptions(gamma, band, warp_penalty, steps, subsequence)
    return Problem.of_cost(cost, x_lengths, y_lengths, options).rounded_value()


def alignment_from_cost(
    cost: Any,
    *,
    gamma: float | Tensor = 1.0,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Tensor:
    """`alignment` for a `[..., n, m]` table of costs. It is differentiable.

    Unless the steps have weights, it is the gradient of `soft_dtw_from_cost` in the table.

    >>> softdtw.alignment_from_cost(torch.zeros(2, 2))
    tensor([[1.0000, 0.3333],
            [0.3333, 1.0000]])
    """
    options = PathOptions(gamma, band, warp_penalty, steps, subsequence)
    problem = Problem.of_cost(cost, x_lengths, y_lengths, options)
    return problem.result(problem.value_and_alignment()[1])


@torch.no_grad()
def warping_path_from_cost(
    cost: Any,
    *,
    gamma: float = 0.0,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    band: Band = None,
    warp_penalty: float | Tensor = 0.0,
    steps: StepRule = None,
    subsequence: Subsequence = False,
) -> Any:
    """`warping_path` for a `[..., n, m]` table of costs: `[steps, 2]` rows and columns.

    >>> cost = torch.tensor([[0.0, 9.0], [1.0, 2.0], [9.0, 0.0]])  # [frames, tokens]
    >>> path = softdtw.warping_path_from_cost(cost, steps="monotonic")
    >>> path[:, 1].bincount()  # the frames that each token lasts
    tensor([2, 1])
    """
    options = PathOptions(hard_gamma(gamma), band, warp_penalty, steps, subsequence)
    problem = Problem.of_cost(cost, x_lengths, y_lengths, options)
    return paths_from_spans(problem.spans(), problem.like.device)
