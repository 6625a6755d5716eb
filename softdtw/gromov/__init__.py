"""Gromov-DTW, which compares two series through their own distance matrices.

`spaces` turns a series into its geometry, `forms` holds the algebra of a pair of them, `solver`
iterates on either form, and `functional` is the public front.
"""

from softdtw.gromov.frames import frame_wasserstein
from softdtw.gromov.functional import gromov_alignment, gromov_dtw, gromov_dtw_divergence

__all__ = ["frame_wasserstein", "gromov_alignment", "gromov_dtw", "gromov_dtw_divergence"]
