"""Algorithms over sets of series, under any metric."""
