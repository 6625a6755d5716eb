"""Gromov-DTW, which compares two series through their own distance matrices.

`inputs` reads series, `spaces` turns each into its geometry, and `scales` measures that. `dense`
and `low_rank` are two forms of the algebra of a pair. `solver` has the steps of a search on either
form, from the `paths` of `starts`, and `iteration` repeats them. `batching` cuts a batch into
chunks, `chunk` takes one through all of that, and `functional` is the public front.
"""

from softdtw.gromov.frames import frame_wasserstein
from softdtw.gromov.functional import gromov_alignment, gromov_dtw, gromov_dtw_divergence

__all__ = ["frame_wasserstein", "gromov_alignment", "gromov_dtw", "gromov_dtw_divergence"]
