import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import DBSCAN
from support import oracle
from support.samples import A_LABELS, A, lattice, make

import gpuclust
from gpuclust.inputs.metrics import FROM_SCIPY, ON_BOOLEANS

X, LABELS = make("blobs", 90, 6, 4)
D = cdist(X, X)


def check(monkeypatch, X, distances, has_centroids=False, dtype=np.float64, **options):
    """Every function under one metric, against the oracle on ``distances``."""
    monkeypatch.setattr(oracle, "distances", lambda left, right, metric=None: distances(left, right))
    rows = X if options["metric"] != "precomputed" else np.arange(len(LABELS))[:, None]
    matrix, s = distances(rows, rows), gpuclust.silhouette(X, LABELS, **options)
    oracle.assert_close(s.values, oracle.silhouette(rows, LABELS).values, dtype, absolute=True)
    sampled = gpuclust.silhouette(X, LABELS, sample_size=20, **options)
    oracle.assert_close(sampled.values, s.values[sampled.rows], dtype, absolute=True)
    oracle.assert_close(gpuclust.pairwise_distances(X, **options), matrix, dtype)
    oracle.assert_close(gpuclust.k_distances(X, 4, **options), np.sort(matrix)[:, 4], dtype)
    oracle.assert_close(gpuclust.linkage(X, **options)[:, 2], matrix[*oracle.kruskal(matrix)], dtype)

    table = gpuclust.dunn_table(X, LABELS, **options).to_numpy()
    members = [label == LABELS for label in range(4)]
    between = [matrix[one][:, other] for place, one in enumerate(members) for other in members[:place]]
    within = [squareform(matrix[one][:, one], checks=False) for one in members]
    expected = [
        [min(map(f, between)) / max(map(g, within)) for g in (np.max, np.mean)] for f in (np.min, np.max, np.mean)
    ]
    oracle.assert_close(table[:3, :2], expected, dtype)
    assert np.isnan(table).sum() == (0 if has_centroids else 9)

    levels = np.unique(matrix.round(9))
    eps = levels[len(levels) // 8 :][:2].mean()
    (found,) = gpuclust.sweep(X, "dbscan", eps=eps, indices="silhouette", **options)
    assert found.labels.tolist() == DBSCAN(eps, metric="precomputed").fit_predict(matrix).tolist()
    return s.backend


@pytest.mark.parametrize(
    ("p", "dtype"), [(0.5, np.float64), (1, np.float64), (1.5, np.float32), (3, np.float64), (np.inf, np.float32)]
)
def test_minkowski(target, monkeypatch, p, dtype):
    values, options = X.astype(dtype), {"metric": "minkowski", "p": p}
    assert (
        check(monkeypatch, values, lambda u, v: cdist(u, v, **options), p >= 1, dtype, **options) == target.backend_name
    )
    if p >= 1:
        oracle.assert_close(gpuclust.dunn_table(values, LABELS, **options), oracle.dunn_table(values, LABELS), dtype)
    assert gpuclust.dbcv_score(values, LABELS, **options) == pytest.approx(oracle.dbcv(values, LABELS)[0], abs=1e-9)


@pytest.mark.parametrize("p", [3, 500])
def test_no_power_overflows(target, p):
    found = gpuclust.pairwise_distances([[0, 0], [1e-100, 1e-100], [1e90, 0]], metric="minkowski", p=p)
    oracle.assert_close(found[0], [0, 1e-100 * 2 ** (1 / p), 1e90], np.float64)


def test_bounds_hold_under_minkowski():
    X, labels = make("noise", 2500, 3, 25)
    matrix = cdist(X, X, "minkowski", p=3)
    for function in gpuclust.silhouette_samples, gpuclust.dunn_score:
        np.testing.assert_allclose(
            function(X, labels, metric="minkowski", p=3), function(matrix, labels, metric="precomputed"), atol=1e-9
        )


@pytest.mark.parametrize("dtype", [np.int64, np.float32, bool])
def test_hamming(target, monkeypatch, dtype):
    values = lattice(90, 11, 3).astype(dtype)
    assert (
        check(monkeypatch, values, lambda u, v: cdist(u, v, "hamming"), dtype=dtype, metric="hamming")
        == target.backend_name
    )
    for eps in 3 / 11, 4 / 11:
        (found,) = gpuclust.sweep(values, "dbscan", eps=eps, metric="hamming")
        assert found.labels.tolist() == DBSCAN(eps, metric="hamming").fit_predict(values.astype(float)).tolist()
    assert gpuclust.pairwise_distances([[0] * 600, [1] * 599 + [0]], metric="hamming")[0, 1] == pytest.approx(599 / 600)


def test_correlation(target, monkeypatch):
    def distances(*sides, measure=oracle.distances):
        return measure(*(each - each.mean(axis=1, keepdims=True) for each in sides), "cosine")

    assert check(monkeypatch, X, distances, has_centroids=True, metric="correlation") == target.backend_name
    whole = (64 * X).round()
    far, near = (gpuclust.dunn_table(each, LABELS, metric="correlation") for each in (whole + 1e5, whole))
    oracle.assert_close(far, near, np.float64)
    whole[[3, 8]] = 0.1
    with pytest.raises(ValueError, match=r"2 rows of one repeated value \(rows 3, 8\), for which the correlation"):
        gpuclust.silhouette(whole, LABELS, metric="correlation")


@pytest.mark.parametrize(
    ("alias", "name"),
    [("l2", "euclidean"), ("l1", "manhattan"), ("cityblock", "manhattan"), ("minkowski", "euclidean")],
)
def test_aliases(alias, name):
    assert gpuclust.silhouette_score(X, LABELS, metric=alias, n_jobs=-1) == gpuclust.silhouette_score(
        X, LABELS, metric=name
    )


@pytest.mark.parametrize("metric", FROM_SCIPY)
def test_scipys_metrics_take_their_parameters_from_all_rows(monkeypatch, metric):
    values = np.hstack([X > 0, X > 2, X < 1]) if metric in ON_BOOLEANS else np.abs(X)
    matrix = squareform(pdist(values, metric))
    options = {"mahalanobis": {"VI": np.linalg.inv(np.cov(values.T))}, "seuclidean": {"V": values.var(axis=0, ddof=1)}}

    def distances(left, right):
        return matrix if len(left) == len(right) == 90 else cdist(left, right, metric, **options.get(metric, {}))

    with gpuclust.config_context(working_memory=0.02):
        assert check(monkeypatch, values, distances, metric=metric) == "numpy"
    oracle.assert_close(
        gpuclust.pairwise_distances(values[:30], values[30:], metric=metric), matrix[:30, 30:], np.float64
    )


def test_a_function_with_keywords():
    def power(u, v, p):
        return (np.abs(u - v) ** p).sum() ** (1 / p)

    for function in gpuclust.silhouette_score, gpuclust.dunn_score, gpuclust.dbcv_score:
        assert function(X, LABELS, metric=power, p=3) == pytest.approx(function(X, LABELS, metric="minkowski", p=3))
    weighted = gpuclust.silhouette_score(X, LABELS, metric="minkowski", w=[4, 1, 1, 1, 1, 0])
    assert weighted == pytest.approx(gpuclust.silhouette_score(X * [2, 1, 1, 1, 1, 0], LABELS))
    assert "metric=power" in repr(gpuclust.evaluate(X, LABELS, metric=power, p=3))


def test_scipys_metrics_never_pass_for_the_gpus(cuda):
    with pytest.raises(ValueError, match='canberra metric is computed by SciPy, and so cannot run with backend="cuda"'):
        gpuclust.silhouette(X, LABELS, metric="canberra")


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (A, {"metric": "euclidian"}, ValueError, "metric must be one of"),
        (A, {"p": 3}, TypeError, "'p' is not a keyword of this function, nor of the metric 'euclidean'"),
        (A, {"metrik": "l1"}, TypeError, "'metrik' is not a keyword"),
        (A, {"metric": "minkowski", "p": 0}, ValueError, "p must be a number"),
        (A, {"metric": lambda u, v: -1}, ValueError, r"distance of row 0 and row \d is -1"),
        ([[0, 0], [0, 0], [1, 2], [1, 3]], {"metric": "braycurtis"}, ValueError, "row 0 and row 1 is nan"),
        (np.hstack([A, 2 * A]), {"metric": "mahalanobis"}, ValueError, "covariance of X is singular"),
        (A, {"metric": "mahalanobis", "VI": np.eye(2)}, ValueError, r"VI must have the shape \(1, 1\)"),
        (np.hstack([A, 0 * A]), {"metric": "seuclidean"}, ValueError, "Column 1 is constant"),
    ],
)
def test_bad_metrics(data, options, error, message):
    with pytest.raises(error, match=message):
        gpuclust.silhouette_score(data, A_LABELS, **options)


@pytest.mark.parametrize("given", [D, np.asfortranarray(D), np.repeat(D, 2, axis=1)[:, ::2], squareform(D)])
def test_precomputed(target, monkeypatch, given):
    def distances(left, right):
        return D[np.ix_(*(np.ravel(each).astype(int) for each in (left, right)))]

    assert check(monkeypatch, given, distances, metric="precomputed") == target.backend_name


def changed(*changes):
    matrix = np.abs(A - A.T)
    for place, value in changes:
        matrix[place] = value
    return matrix


def test_precomputed_integers_and_rounding_are_accepted(target):
    nearly = changed(((0, 0), 1e-13), ((1, 1), -1e-13), ((0, 2), 10 + 1e-13))
    for given in changed().astype(np.uint8), nearly, (nearly + 1e-5 * np.eye(4)).astype(np.float32):
        assert gpuclust.silhouette_score(given, A_LABELS, metric="precomputed") == pytest.approx(0.899749, abs=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones((4, 3)), r"must be square.*\(4, 3\)"),
        (np.ones(5), "or condensed"),
        (changed() * 1e307, "must be rescaled"),
        (changed(((1, 2), -9), ((2, 1), -9)), r"0 or more, but X\[1, 2\] is -9"),
        (changed(((3, 0), 11.001)), r"symmetric, but X\[0, 3\] is 11"),
        (changed(((3, 0), 12)).astype(np.uint8), "symmetric"),
        (changed(((2, 2), 0.1)), r"diagonal.*X\[2, 2\] is 0.1"),
        (changed(((2, 3), np.nan)), r"finite, but X\[2, 3\] is nan"),
        (np.array([1, 10, 11, 9, np.inf, 1]), r"finite, but X\[4\] is inf"),
        (scipy.sparse.csr_array(changed()), "are not distances of 0"),
    ],
)
def test_bad_precomputed_distances(target, given, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.silhouette_score(given, A_LABELS, metric="precomputed")


def test_what_needs_features_is_refused_or_noted(target):
    r, plain = (
        gpuclust.sweep(data, ["average", "hdbscan"], k=4, min_cluster_size=9, metric=metric)
        for data, metric in ((squareform(D), "precomputed"), (X, "euclidean"))
    )
    oracle.assert_close(r.table[["silhouette", "dunn"]], plain.table[["silhouette", "dunn"]], np.float64)
    assert "have no centroids (no calinski_harabasz, davies_bouldin, inertia)" in r.candidates[0].note
    assert "needs the number of features" in repr(r)
    assert gpuclust.sweep(D, "single", k=4, metric="precomputed", indices="stability").best().scores["stability"] > 0.5
    for call, message in (
        (lambda **options: gpuclust.sweep(D, **options), "k-means works on centroids"),
        (lambda **options: gpuclust.sweep(D, "ward", **options), "Ward linkage works on centroids"),
        (lambda **options: gpuclust.dunn(D, LABELS, intra="centroid", **options), "no meaning under the precomputed"),
        (lambda **options: gpuclust.dbcv(D, LABELS, **options), "number of features"),
        (lambda **options: gpuclust.evaluate(D, LABELS, standardize=True, **options), "needs features"),
    ):
        with pytest.raises(ValueError, match=message):
            call(metric="precomputed")
