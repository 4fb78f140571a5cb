import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support import oracle
from support.allocations import peak_of
from support.samples import A_LABELS, A, make

import gpuclust
from gpuclust import dunn_score, pairwise_distances, silhouette_samples, silhouette_score
from gpuclust.inputs.rows import pick


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "an infinite value"), (-np.inf, "an infinite")])
def test_a_value_that_is_not_finite_is_located(target, value, name, metric):
    X, labels = make("blobs", 50, 3, 2, np.float32)
    X[17, 2] = X[30, 0] = value
    with pytest.raises(ValueError, match=rf"X has {name}.* in 2 rows \(first: row 17, column 2\)"):
        silhouette_score(X, labels, metric=metric)
    labels[[17, 30]] = -1
    with pytest.raises(ValueError, match="row 17, column 'age'"):
        dunn_score(pd.DataFrame(X, columns=["x", "y", "age"]), labels, metric=metric, noise=-1)


def test_zero_rows_under_cosine_are_named(target):
    X, labels = make("blobs", 50, 3, 2)
    X[[4, 9]] = 0
    with pytest.raises(ValueError, match=r"2 rows of zeros \(rows 4, 9\)"):
        silhouette_score(X, labels, metric="cosine")
    with pytest.raises(ValueError, match=r"Y has 1 row of zeros \(row 4\)"):
        pairwise_distances(X[:4], X[:5], metric="cosine")
    labels[[4, 9]] = -1
    assert silhouette_score(X, labels, metric="cosine", noise=-1) > 0


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (A + 1j, "holds complex128"),
        (A.astype(str), "holds text"),
        (pd.DataFrame({"x": A[:, 0], "name": list("wxyz")}), "real numbers"),
        ([[0], [1, 2], [3], [4]], "rows of one length"),
        (np.ma.masked_equal(A, 1), "masked"),
        (np.ones((4, 0)), r"shape is \(4, 0\)"),
        (np.ones((4, 2, 2)), r"shape is \(4, 2, 2\)"),
        (scipy.sparse.csr_array(A + 1j), "holds complex128"),
    ],
)
def test_what_is_not_a_table_of_numbers(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        silhouette_score(X, A_LABELS)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_any_layout_is_read_and_none_is_written(target, metric):
    X, labels = make("blobs", 60, 4, 3)
    X, labels = X[np.argsort(labels)], np.sort(labels)
    expected = silhouette_samples(X.copy(), labels, metric=metric), pairwise_distances(X.copy(), metric=metric)
    for given in X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1]:
        given.flags.writeable = False
        assert np.array_equal(silhouette_samples(given, labels, metric=metric), expected[0])
        assert np.array_equal(pairwise_distances(given, metric=metric), expected[1])


def test_a_table_stored_by_columns_is_not_copied_for_each_block():
    values = np.asfortranarray(np.ones((100_000, 10)))
    assert peak_of(lambda: pick(values, np.arange(10)))[1] < values.nbytes / 100


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_dead_features_of_an_embedding_leave_it_in_float32(target, metric):
    X, labels = make("blobs", 90, 20, 3, np.float32)
    X[:, 7] *= 1e-33
    X[1] = X[0]
    report = gpuclust.evaluate(X, labels, metric=metric, indices="silhouette")
    assert report.settings["dtype"] == "float32"
    expected = oracle.silhouette(X, labels, metric).values
    oracle.assert_close(report.best().silhouette().values, expected, np.float32, absolute=True)
    X[1, 7] *= 2
    assert gpuclust.evaluate(X, labels, metric=metric, indices="silhouette").settings["dtype"] == "float64"
