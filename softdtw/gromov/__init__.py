"""Gromov-DTW, which compares two series through their own distance matrices.

`spaces` turns a series into its geometry. `dense` and `low_rank` are two forms of the algebra of a
pair, and `solver` iterates on either, from the paths of `starts`. `pairs` cuts a batch into pieces,
`piece` takes one through all of that, and `functional` is the public front.
"""

from softdtw.gromov.frames import frame_wasserstein
from softdtw.gromov.functional import gromov_alignment, gromov_dtw, gromov_dtw_divergence

__all__ = ["frame_wasserstein", "gromov_alignment", "gromov_dtw", "gromov_dtw_divergence"]
