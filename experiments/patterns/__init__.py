"""Classification by learned patterns, with the stretches that decided each class."""
