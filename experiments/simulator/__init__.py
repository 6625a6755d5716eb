"""A policy that imitates one demonstration in a Gymnasium simulator, without gradients."""
