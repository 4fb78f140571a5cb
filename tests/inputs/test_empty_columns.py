"""Empty columns of a sparse matrix, of which HashingVectorizer leaves about a million, cost nothing."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from support.allocations import peak_of

import gpuclust


def spread_columns(matrix, column_count):
    columns = np.sort(np.random.default_rng(0).choice(column_count, matrix.shape[1], replace=False))
    return csr_array((matrix.data, columns[matrix.indices], matrix.indptr), (matrix.shape[0], column_count))


@pytest.mark.parametrize("cluster_count", [5, 100])
def test_memory_is_as_without_the_empty_columns(cluster_count):
    compact, labels = random_array((2000, 2000), density=0.00475, format="csr", rng=0), np.arange(2000) % cluster_count
    hashed = spread_columns(compact, 2**20)
    gpuclust.evaluate(compact, labels)
    with gpuclust.config_context(threads=1):
        expected, expected_peak = peak_of(lambda: gpuclust.evaluate(compact, labels).best().scores)
        scores, peak = peak_of(lambda: gpuclust.evaluate(hashed, labels).best().scores)
    assert scores == pytest.approx(expected, rel=1e-9)
    assert peak < expected_peak + 8 * 2**20


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "correlation", "hamming", "jaccard", "yule"])
def test_results_equal_those_of_the_dense_matrix(target, metric):
    sparse = spread_columns(random_array((40, 20), density=0.5, format="csr", rng=0), 90)
    labels, options = (
        np.arange(40) % 3,
        {"metric": metric, "backend": "numpy" if metric in ("jaccard", "yule") else None},
    )
    for compute in (
        lambda X: gpuclust.pairwise_distances(X[:3], X[3:], **options),
        lambda X: gpuclust.silhouette(X, labels, **options).a,
        lambda X: gpuclust.dbcv(X, labels, **options).clusters["sparseness"],
        lambda X: gpuclust.k_distances(X, 3, **options),
    ):
        np.testing.assert_allclose(compute(sparse), compute(sparse.toarray()), rtol=1e-9)


def test_an_error_names_the_column_of_the_input():
    with pytest.raises(ValueError, match="row 1, column 700"):
        gpuclust.pairwise_distances(csr_array(([1, np.nan], ([0, 1], [30, 700])), (2, 1000)))
