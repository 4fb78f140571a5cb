"""A row of weight 2 is that row written twice."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering, KMeans
from support import oracle
from support.samples import A_LABELS, KINDS, A, make

import gpuclust
from gpuclust.engine.clusters import Clusters
from gpuclust.engine.inner_radii import find_shapes
from gpuclust.engine.mean_distances import by_dense_pass
from gpuclust.engine.pruning import Bounds, by_pruning
from gpuclust.inputs.labels import read_labeling
from gpuclust.inputs.metrics import EUCLIDEAN
from gpuclust.inputs.prepare import prepare
from gpuclust.inputs.tables import read_table
from gpuclust.runtime.workspace import to_host


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", [*oracle.METRICS, "precomputed"])
def test_whole_weights_are_copies(target, metric, dtype):
    X, labels = make("blobs", 150, 3, 7, dtype)
    labels, weights = labels - 1, np.random.default_rng(0).integers(4, size=150)
    weights[labels == 2], weights[labels == 4] = 0, 0
    weights[np.flatnonzero(labels == 4)[3]] = 2
    rows = np.arange(150).repeat(weights)
    given, copies = (cdist(X, X), cdist(X[rows], X[rows])) if metric == "precomputed" else (X, X[rows])
    options = {"metric": metric, "noise": -1}

    s, expected = (
        gpuclust.silhouette(given, labels, sample_weight=weights, **options),
        gpuclust.silhouette(copies, labels[rows], **options),
    )
    assert s.backend == target.backend_name
    oracle.assert_close(s.values[rows], expected.values, dtype, absolute=True)
    assert np.array_equal(np.isnan(s.values), weights == 0)
    assert np.array_equal(
        gpuclust.silhouette_samples(given, labels, sample_weight=weights, **options), s.values, equal_nan=True
    )
    assert (s.score, s.score_clustered, s.coverage) == pytest.approx(
        (expected.score, expected.score_clustered, expected.coverage), abs=1e-5
    )
    pd.testing.assert_frame_equal(s.clusters, expected.clusters, check_dtype=False, atol=1e-5)
    assert s.to_frame()["label"].tolist() == labels.tolist()
    tables = (
        gpuclust.dunn_table(given, labels, sample_weight=weights, **options),
        gpuclust.dunn_table(copies, labels[rows], **options),
    )
    np.testing.assert_allclose(*tables, rtol=oracle.tolerance(dtype))


@pytest.mark.parametrize("standardize", [False, True])
def test_a_report_counts_weights(target, standardize):
    X, labels = make("noise", 120, 3, 5)
    weights, truth, many = np.random.default_rng(0).integers(4, size=120), X[:, 0] > 0, [labels, labels % 2, labels - 1]
    rows = np.arange(120).repeat(weights)
    r = gpuclust.evaluate(X, many, truth=truth, sample_weight=weights, standardize=standardize)
    expected = gpuclust.evaluate(X[rows], [each[rows] for each in many], truth=truth[rows], standardize=standardize)
    figures = r.table.columns.drop(["method", "note", "ari", "nmi"])
    oracle.assert_close(r.table[figures], expected.table[figures], np.float64)
    assert "cannot use sample_weight (no ari, nmi)" in repr(r)
    assert r[2].labels.tolist() == many[2].tolist()
    assert r[2].silhouette().score == pytest.approx(r[2].scores["silhouette"])
    assert gpuclust.purity_score(truth, many[2], sample_weight=weights) == r[2].scores["purity"]
    found = [
        f(X, labels, sample_weight=weights)
        for f in (gpuclust.inertia, gpuclust.calinski_harabasz_score, gpuclust.davies_bouldin_score)
    ]
    oracle.assert_close(found, oracle.centroid_indices(X[rows], labels[rows]), np.float64)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("spread", [1, 8, 30])
@pytest.mark.parametrize("k", [3, 100])
def test_fractions(target, k, spread, dtype):
    X, labels = make("noise", 300, 2, k, dtype)
    weights = np.exp(spread * np.random.default_rng(0).normal(size=300))
    matrix, is_own = oracle.distances(X, X), labels[:, None] == labels
    others = (is_own - np.eye(300)) @ weights + np.maximum(weights - 1, 0)
    sums = (matrix * is_own) @ weights
    a = np.divide(sums, others, out=np.zeros(300), where=others > 0)
    means = matrix @ (weights[:, None] * np.eye(k)[labels]) / np.bincount(labels, weights)
    b = np.where(np.eye(k, dtype=bool)[labels], np.inf, means).min(axis=1)
    found = gpuclust.silhouette_samples(X, labels, sample_weight=weights)
    oracle.assert_close(found, np.where(others > 0, (b - a) / np.maximum(a, b), 0), dtype, absolute=True)
    spreads = np.bincount(labels, weights * sums) / np.maximum(np.bincount(labels, weights * others), 1e-300)
    oracle.assert_close(gpuclust.dunn(X, labels, intra="average", sample_weight=weights).spread, spreads.max(), dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_hold_under_weights(target, kind):
    X, labels = make(kind, 300, 5, 6)
    table = read_table(X, sample_weight=np.exp(2 * np.random.default_rng(0).normal(size=300)))
    partition = read_labeling(labels, None).partition()
    with target.backend() as backend:
        clusters = Clusters(backend, *prepare(backend, [table], EUCLIDEAN), partition.offsets, partition.order)
        expected = by_dense_pass(clusters)
        for shapes in None, *find_shapes(clusters, with_axes=True):
            found = by_pruning(Bounds(clusters, shapes))
            oracle.assert_close(to_host(found.least_mean), to_host(expected.least_mean), np.float64)


def test_every_row_a_cluster_of_several_copies(target):
    r = gpuclust.evaluate([0, 1, 5], [0, 1, 2], sample_weight=[2, 1, 1]).best()
    assert (r.scores["silhouette"], r.scores["dunn"], r.scores["calinski_harabasz"]) == (0.5, np.inf, np.inf)
    with pytest.raises(ValueError, match="fewer clusters than rows"):
        gpuclust.silhouette([0, 1, 5], [0, 1, 2], sample_weight=[0.5, 1, 1])
    with pytest.raises(ValueError, match=r"total weight above its 2 clusters, but has 1\b"):
        gpuclust.calinski_harabasz_score(A, A_LABELS, sample_weight=[0.25] * 4)


def test_a_row_of_weight_zero_may_be_anything_finite(target):
    X, labels = make("blobs", 40, 3, 3)
    for value, wide, options in (
        (1e200, 0, {"standardize": True}),
        (0, 0, {"metric": "cosine"}),
        (0, 40, {"metric": "cosine"}),
    ):
        X[0] = value
        given = scipy.sparse.csr_array(np.pad(X, [(0, 0), (0, wide)])) if wide else X
        found = gpuclust.evaluate(given, labels, sample_weight=np.arange(40) > 0, **options).best().scores
        assert found == pytest.approx(gpuclust.evaluate(X[1:], labels[1:], **options).best().scores)


def test_kmeans_follows_the_weights(target):
    X = [0, 1, 10, 11, 1000, 2000]
    for method, grid in ("kmeans", {"k": 2}), (KMeans(2, n_init=5), {}):
        (found,) = gpuclust.sweep(X, method, sample_weight=[5, 5, 5, 5, 1e-6, 0], **grid)
        assert (found.labels == found.labels[0]).tolist() == [True, True, False, False, False, False]


def test_weighted_kmeans_on_large_data_is_as_good_as_scikit_learns():
    X, weights = make("blobs", 9000, 4, 12)[0], np.random.default_rng(0).pareto(1.5, 9000)
    for each in gpuclust.sweep(X, k=[5, 20], sample_weight=weights, indices="inertia"):
        theirs = KMeans(each.params["k"], n_init=10, random_state=0).fit(X, sample_weight=weights)
        assert each.scores["inertia"] < 1.03 * theirs.inertia_


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, 1], r"X has 4 rows, but sample_weight has the shape \(3,\)"),
        ([1, -1, 1, 1], "is -1.0 in row 1"),
        ([1, 1, None, 1], "is nan in row 2"),
        ([1, 1, 1, np.inf], "is inf in row 3"),
        ([1e-170] * 4, "from 1e-60"),
        ([0] * 4, "0 in every row"),
        ([0, 0, 1, 1], "has 1 cluster"),
        (list("abcd"), "holds text"),
        (pd.Series([1, 2, 3, 4], [3, 2, 1, 0]), "same index keys in a different order"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.silhouette_score(pd.DataFrame(A), A_LABELS, sample_weight=weights)


@pytest.mark.parametrize(
    ("what", "call"),
    [
        ("Sampling", lambda **options: gpuclust.silhouette(A, A_LABELS, sample_size=2, **options)),
        ("DBCV", lambda **options: gpuclust.dbcv_score(A, A_LABELS, **options)),
        ("The index gap", lambda **options: gpuclust.sweep(A, indices="gap", **options)),
        ("The index stability", lambda **options: gpuclust.sweep(A, indices="stability", **options)),
        ("ward", lambda **options: gpuclust.sweep(A, "ward", **options)),
        ("dbscan", lambda **options: gpuclust.sweep(A, "dbscan", **options)),
        ("hdbscan", lambda **options: gpuclust.sweep(A, "hdbscan", **options)),
        ("AgglomerativeClustering", lambda **options: gpuclust.sweep(A, AgglomerativeClustering(), **options)),
    ],
)
def test_what_cannot_use_weights_says_so(what, call):
    with pytest.raises(ValueError, match=f"{what} cannot use sample_weight"):
        call(sample_weight=[1, 2, 1, 1])
