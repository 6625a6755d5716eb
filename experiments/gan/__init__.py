"""Generators of pen trajectories and of any series, trained with a Sinkhorn loss."""
