"""The losses and layers, as `torch.nn` modules."""

from softdtw.nn.dilate import DILATELoss
from softdtw.nn.gromov import GromovDTWLoss
from softdtw.nn.patterns import PatternEmbedding
from softdtw.nn.sinkhorn import SinkhornLoss
from softdtw.nn.soft_dtw import SoftDTWLoss

__all__ = ["DILATELoss", "GromovDTWLoss", "PatternEmbedding", "SinkhornLoss", "SoftDTWLoss"]
