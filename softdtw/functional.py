"""Soft and hard DTW, and their alignments."""

from typing import Any, Unpack

import torch
from torch import Tensor

from softdtw.bands import Band
from softdtw.core.costs import Cost
from softdtw.core.inputs import Lengths, Series, as_pair
from softdtw.core.problem import PathOptions, Problem


class CostOptions(PathOptions, total=False):
    """The keyword options of the functions that take a cost table; see `soft_dtw`."""

    x_lengths: Lengths
    y_lengths: Lengths


class Options(CostOptions, total=False):
    """The keyword options of the functions that take two series; see `soft_dtw`."""

    cost: Cost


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
    subsequence: bool = False,
) -> Tensor:
    """The soft minimum, over all warping paths, of the summed cost (Cuturi and Blondel, 2017).

    It can be negative and is not smallest at `x == y`; as a loss, prefer `soft_dtw_divergence`.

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
        subsequence: let `x` start and end anywhere in `y`.

    Returns:
        `[...]`, float64 for float64 inputs and otherwise float32.

    >>> x, y = torch.randn(8, 50, 3, requires_grad=True), torch.randn(8, 60, 3)
    >>> softdtw.soft_dtw(x, y, gamma=0.1).sum().backward()
    >>> x.grad.shape
    torch.Size([8, 50, 3])
    """
    problem = Problem.of_series(
        *as_pair(x, y, x_lengths, y_lengths),
        cost,
        gamma=gamma,
        band=band,
        warp_penalty=warp_penalty,
        subsequence=subsequence,
    )
    return problem.rounded_value()


def hard(options: Any) -> Any:
    """`options` with γ = 0."""
    gamma = options.get("gamma", 0.0)
    if isinstance(gamma, Tensor) or gamma != 0:
        raise ValueError(f"hard DTW has gamma=0, got gamma={gamma}; see soft_dtw and alignment")
    return {**options, "gamma": 0.0}


def dtw(x: Series, y: Series, **options: Unpack[Options]) -> Tensor:
    """The summed cost of the best warping path, `[...]`, with no square root.

    Shapes and options are those of `soft_dtw`. The gradient is that of the best path's cost.

    >>> softdtw.dtw(torch.tensor([0.0, 1.0, 2.0]), torch.tensor([0.0, 0.0, 1.0, 4.0]))
    tensor(4.)
    """
    return soft_dtw(x, y, **hard(options))


def alignment(
    x: Series,
    y: Series,
    *,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    cost: Cost = "sqeuclidean",
    **options: Unpack[PathOptions],
) -> Tensor:
    """`[..., n, m]`: the probability that the path visits each cell. It is differentiable.

    Shapes and options are those of `soft_dtw`.

    >>> softdtw.alignment(torch.tensor([0.0, 1.0]), torch.tensor([0.0, 0.0, 1.0]), gamma=0)
    tensor([[1., 1., 0.],
            [0., 0., 1.]])
    """
    problem = Problem.with_table(*as_pair(x, y, x_lengths, y_lengths), cost, **options)
    return problem.result(problem.value_and_alignment()[1])


def warping_path(x: Series, y: Series, **options: Unpack[Options]) -> Any:
    """The best path as `[steps, 2]` indices into `x` and `y`; nested lists of them for a batch.

    Shapes and options are those of `soft_dtw`. Followed back from its end, the path prefers the
    diagonal, then a step in `x`, then a step in `y`. It is empty if DTW is not finite.

    >>> softdtw.warping_path(torch.tensor([0.0, 1.0]), torch.tensor([0.0, 0.0, 1.0])).tolist()
    [[0, 0], [0, 1], [1, 2]]
    """
    rest = hard(options)
    with torch.no_grad():
        sides = as_pair(x, y, rest.pop("x_lengths", None), rest.pop("y_lengths", None))
        problem = Problem.of_series(*sides, **rest)
        spans = problem.spans().to(problem.device)
    start, stop = spans.long().unbind(-1)
    counts = (stop - start).flatten()
    owner = torch.repeat_interleave(counts)
    shift = start.flatten() - (counts.cumsum(0) - counts)
    columns = torch.arange(len(owner), device=owner.device) + shift[owner]
    cells = torch.stack([owner % start.shape[-1], columns], -1)
    return _nested([*cells.split((stop - start).sum(-1).flatten().tolist())], start.shape[:-1])


def _nested(paths: list[Tensor], batch: tuple[int, ...]) -> Any:
    if not batch:
        return paths[0]
    each = len(paths) // max(batch[0], 1)
    return [_nested(paths[k * each : (k + 1) * each], batch[1:]) for k in range(batch[0])]


def soft_dtw_from_cost(cost: Any, **options: Unpack[CostOptions]) -> Tensor:
    """Soft-DTW, `[...]`, of a `[..., n, m]` table of costs, in which `+inf` forbids a cell.

    The options are those of `soft_dtw`.

    >>> softdtw.soft_dtw_from_cost(torch.tensor([[1.0, 5.0], [5.0, 2.0]]), gamma=0)
    tensor(3.)
    """
    problem = Problem.of_cost(cost, **options)
    return problem.rounded_value()


def alignment_from_cost(cost: Any, **options: Unpack[CostOptions]) -> Tensor:
    """The gradient of `soft_dtw_from_cost` in its `[..., n, m]` table. It is differentiable.

    >>> softdtw.alignment_from_cost(torch.zeros(2, 2))
    tensor([[1.0000, 0.3333],
            [0.3333, 1.0000]])
    """
    problem = Problem.of_cost(cost, **options)
    return problem.result(problem.value_and_alignment()[1])
