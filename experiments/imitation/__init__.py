"""A policy that learns to move like one demonstration."""
