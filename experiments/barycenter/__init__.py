"""The average of a set of series: learned by gradient descent, and compared across methods."""
