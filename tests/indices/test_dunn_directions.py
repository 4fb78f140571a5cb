"""Under cosine and correlation, Dunn's centroids depend on the directions of the rows, and not on their norms."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist
from support.centroid_indices import embed_rows

from gpuclust import dunn, evaluate


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_centroids_are_the_means_of_unit_vectors(target, metric, container):
    rng, labels = np.random.default_rng(0), np.arange(45) % 3
    X = (rng.normal(size=(3, 6))[labels] + 0.3 * rng.normal(size=(45, 6))) * rng.lognormal(sigma=2, size=(45, 1))
    X = np.pad(X, ((0, 0), (0, 40)))
    unit_vectors = embed_rows(X, metric)
    centroids = np.array([unit_vectors[labels == label].mean(axis=0) for label in range(3)])
    distances = cdist(X, centroids, metric)
    expected = pdist(centroids, metric).min() / max(2 * distances[labels == label, label].mean() for label in range(3))

    result = dunn(container(X), labels, metric=metric, inter="centroid", intra="centroid")
    assert (result.score, result.backend) == (pytest.approx(expected, rel=1e-9), target.backend_name)
    report = evaluate(container(X), labels, metric=metric, indices="dunn:centroid/centroid")
    assert report.best().scores["dunn:centroid/centroid"] == pytest.approx(expected, rel=1e-9)
