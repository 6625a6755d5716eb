"""The accuracy of the compiled kernels, and the bytes that they move.

python -m tests.support.ptxsim.figures
"""

import torch

import softdtw
from benchmarks import textbook
from benchmarks.accuracy import INPUTS, SEEDS
from benchmarks.timing import print_table, with_gradient
from tests.support.ptxsim import switch
from tests.support.triton_cases import squeezed

PRODUCT_BYTES = 8
"""For each cell, autograd's product with the incoming gradient reads a float32 and writes one."""


def gradient_error(name: str, seed: int, error: str) -> float:
    make, gamma = INPUTS[name]
    torch.manual_seed(seed)
    x, y = make()[:, 0]
    with switch.simulated(error=error, resident=1, find_races=False):
        (found,) = with_gradient(lambda x, y: softdtw.soft_dtw(x, y, gamma=gamma), x, y)()
    return textbook.relative_error(found, textbook.value_and_gradients(x, y, gamma=gamma)[1])


def bytes_a_cell(steps: int, recomputing: bool) -> float:
    """For one random matrix of a batch. No strip waits: repeated polls would stay in the cache."""
    cost = torch.rand(steps, steps, requires_grad=True)
    with switch.simulated(resident=1) as settings, squeezed(*["recomputing"] * recomputing):
        softdtw.soft_dtw_from_cost(cost).backward()
    return settings.bytes_moved / cost.numel() + PRODUCT_BYTES


def main() -> None:
    moved = [
        [f"{steps}²", *(f"{bytes_a_cell(steps, each):.1f}" for each in (True, False))]
        for steps in (1024, 512, 128)
    ]
    print_table(["bytes a cell", "recomputing", "storing"], moved)

    def worst(name: str, error: str) -> str:
        return f"{max(gradient_error(name, seed, error) for seed in range(SEEDS)):.0e}"

    errors = ([name, worst(name, "high"), worst(name, "low")] for name in INPUTS)
    print_table(["the gradient's error", "approximations high", "low"], errors)


if __name__ == "__main__":
    main()
