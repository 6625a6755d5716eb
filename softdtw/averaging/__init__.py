"""Barycenters and k-means."""

# Pickles of release 0.1.0 look for it here.
from softdtw.averaging.dtw import barycenter as barycenter
