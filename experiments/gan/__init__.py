"""A generator of pen trajectories, trained with a Sinkhorn loss between whole batches."""
