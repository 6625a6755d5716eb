"""`PatternClassifier` and its parts."""
