"""float32 values under 1.2e-38, which CuPy's arithmetic reads as 0, give the same results on every backend."""

import numpy as np
import pytest
from support.samples import make

import gpuclust

X, LABELS = make("blobs", 60, 3, 3)
CALLS = {
    "silhouette": lambda X: gpuclust.silhouette_score(X, LABELS),
    "cosine": lambda X: gpuclust.silhouette_score(X, LABELS, metric="cosine"),
    "minkowski": lambda X: gpuclust.silhouette_score(X, LABELS, metric="minkowski", p=3),
    "dunn": lambda X: gpuclust.dunn_score(X, LABELS),
    "dbcv": lambda X: gpuclust.dbcv_score(X, LABELS),
    "inertia": lambda X: gpuclust.inertia(X, LABELS),
    "davies_bouldin": lambda X: gpuclust.davies_bouldin_score(X, LABELS),
    "pairwise": lambda X: gpuclust.pairwise_distances(X).max().tolist(),
    "standardize": lambda X: gpuclust.evaluate(X, LABELS, standardize=True).best().scores["silhouette"],
}


def test_the_device_flushes_subnormal_values(cuda):
    assert cuda.place(np.float32([1e-40, 1])).astype(np.float64).tolist() == [0, 1]


@pytest.mark.parametrize("scale", [1e-42, 4e-39])
@pytest.mark.parametrize("name", CALLS)
def test_subnormal_data_gives_the_float64_result(target, name, scale):
    rows = (X * scale).astype(np.float32)
    with gpuclust.config_context(backend="numpy"):
        expected = CALLS[name](rows.astype(np.float64))
    assert CALLS[name](target.place(rows)) == pytest.approx(expected, rel=1e-5, abs=0)
