"""The k-means step that the three RFM scripts share."""

# mypy: disable-error-code="import-not-found, import-untyped"

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.cluster import KMeans

MEASURES = ["recency_days", "frequency", "monetary"]
CLUSTERS = 6
STARTS = 10


def cluster_labels(measures: ArrayLike) -> NDArray[np.int32]:
    """Takes a row for each customer, and scales it as the `rfm` template does."""
    features = np.log1p(np.maximum(np.asarray(measures, dtype=np.float64), 0))
    features -= features.mean(axis=0)
    features /= features.std(axis=0)
    labels: NDArray[np.int32] = KMeans(n_clusters=CLUSTERS, n_init=STARTS, random_state=0).fit_predict(features)
    return labels
