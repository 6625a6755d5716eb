"""Classifiers and k-means for series, with scikit-learn's interface.

`X` is a set of series: `[count, time]`, `[count, time, features]`, either of them padded with
NaN, or a list of series of any lengths.
"""

try:
    import sklearn as _  # noqa: F401
except ImportError as error:
    raise ImportError("softdtw.estimators needs scikit-learn: pip install scikit-learn") from error

from softdtw.estimators.kmeans import KMeans
from softdtw.estimators.neighbors import KNeighborsClassifier
from softdtw.estimators.patterns.classifier import PatternClassifier
from softdtw.estimators.patterns.explanation import Explanation
from softdtw.estimators.patterns.recordings import Recording

__all__ = ["Explanation", "KMeans", "KNeighborsClassifier", "PatternClassifier", "Recording"]
