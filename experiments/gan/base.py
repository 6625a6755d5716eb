"""What the two GANs share: the ground costs between whole batches, on any number of devices."""

import torch
from torch import Tensor

import softdtw
from experiments.base import Experiment
from experiments.gan.costs import COSTS, Warping


class SinkhornGAN(Experiment):
    """Moves a batch of samples onto a batch of real series by optimal transport.

    Samples are repelled, `spread` times as hard, by a second and independent batch of samples.
    Compared with its own batch, a sample would be matched to itself and feel no force.
    """

    def __init__(self, cost: str, warping: Warping, epsilon: float, spread: float) -> None:
        super().__init__()
        if not 0 <= spread <= 1:
            raise ValueError(f"spread must be from 0 to 1, got {spread}")
        if not (warping.gamma >= 0 and warping.penalty >= 0 and epsilon > 0):
            raise ValueError(
                "need gamma ≥ 0, warp_penalty ≥ 0 and epsilon > 0, "
                f"got {warping.gamma}, {warping.penalty} and {epsilon}"
            )
        self.cost, self.warping, self.spread = cost, warping, spread
        self.sinkhorn = softdtw.nn.SinkhornLoss(epsilon=epsilon)

    def distances(self, rows: Tensor, columns: Tensor) -> Tensor:
        """`[p, q]` ground costs. The root keeps a badly matched sample from being pulled far."""
        return (COSTS[self.cost](rows, columns, self.warping).clamp(min=0) + 1e-4).sqrt()

    def costs(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The ground costs between all ranks' batches, of which each rank computes its own rows."""
        return self.gathered(self.distances(rows, self.gathered(columns)))

    def gathered(self, own: Tensor) -> Tensor:
        """All ranks' rows. Their gradients are summed, which undoes the averaging of DDP."""
        if not torch.distributed.is_initialized():
            return own
        return torch.cat(list(self.all_gather(own.contiguous(), sync_grads=True)))
