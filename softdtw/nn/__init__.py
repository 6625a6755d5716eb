"""The losses and layers, as `torch.nn` modules."""

from softdtw.nn.dilate import DILATELoss
from softdtw.nn.patterns import PatternEmbedding
from softdtw.nn.soft_dtw import SoftDTWLoss

__all__ = ["DILATELoss", "PatternEmbedding", "SoftDTWLoss"]
