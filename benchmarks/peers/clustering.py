"""The k-means step that the scripts share."""

# mypy: disable-error-code="import-not-found, import-untyped"

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.cluster import KMeans

MEASURES = ["recency_days", "frequency", "monetary"]
CLUSTERS = 6
STARTS = 10


def scaled(measures: ArrayLike) -> NDArray[np.float64]:
    """Takes a row for each customer, and scales it as the `rfm` template does."""
    features = np.log1p(np.maximum(np.asarray(measures, dtype=np.float64), 0))
    features -= features.mean(axis=0)
    features /= features.std(axis=0)
    return features


def cluster_labels(measures: ArrayLike, clusters: int = CLUSTERS) -> NDArray[np.int32]:
    labels: NDArray[np.int32] = KMeans(n_clusters=clusters, n_init=STARTS, random_state=0).fit_predict(scaled(measures))
    return labels
