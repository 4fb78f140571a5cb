"""Every built-in method is fitted, and every index is scored, under the metric of the run."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import cosine, pdist
from support import oracle
from support.centroid_indices import compute_centroid_indices, embed_rows
from support.directions import make_directions

import gpuclust
from gpuclust import evaluate, sweep
from gpuclust.clusterers import kmeans
from gpuclust.engine import landmark_mds

CENTROID_INDICES = ["inertia", "calinski_harabasz", "davies_bouldin"]


def assert_centroid_indices(candidate, X, metric):
    expected = compute_centroid_indices(X, candidate.labels, metric)
    oracle.assert_close([candidate.scores[index] for index in expected], list(expected.values()), X.dtype.type)


@pytest.mark.parametrize("method", ["kmeans", "ward"])
@pytest.mark.parametrize(("metric", "dtype"), [("cosine", np.float32), ("correlation", np.float64)])
def test_directions_are_found_whatever_their_norms(target, method, metric, dtype):
    X, truth = make_directions(90)
    X, grid = X.astype(dtype), {"n_init": 1} if method == "kmeans" else {}
    report = sweep(X, method, k=[2, 3, 4], metric=metric, truth=truth, **grid)
    best = report.best()
    assert (report.settings["backend"], best.n_clusters, best.scores["ari"]) == (target.backend_name, 3, 1)
    assert best.scores["silhouette"] > 0.95
    assert {report.choices[rule] for rule in ("elbow", "calinski_harabasz", "davies_bouldin")} == {best.name}
    assert_centroid_indices(best, X, metric)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "mahalanobis"])
@pytest.mark.parametrize("storage", ["sparse", "streamed"])
def test_sparse_and_streamed_rows_give_the_dense_result(tmp_path, metric, storage):
    X = make_directions(150)[0]
    options = {"method": ["kmeans", "ward"], "k": 3, "metric": metric, "backend": "numpy"}
    np.save(tmp_path / "X.npy", X)
    stored = csr_array(X) if storage == "sparse" else np.load(tmp_path / "X.npy", mmap_mode="r")
    with gpuclust.config_context(working_memory=0.015):
        report = sweep(stored, **options)
    for actual, expected in zip(report, sweep(X, **options), strict=True):
        assert actual.scores == pytest.approx(expected.scores, rel=1e-6)


def test_kmeans_assigns_each_row_to_the_centroid_of_greatest_cosine(target, monkeypatch):
    """A wide cluster has a short mean, so Euclidean k-means on unit vectors would draw another boundary."""
    monkeypatch.setattr(kmeans, "FINAL_TOLERANCE", 1e-12)
    rng = np.random.default_rng(0)
    rows = embed_rows(
        np.eye(8)[np.arange(200) % 2] + rng.normal(size=(200, 8)) * np.tile([[0.1], [1]], (100, 1)), "cosine"
    )
    report = sweep(rows, k=2, n_init=1, metric="cosine", indices="inertia")
    labels = report.best().labels
    means = np.array([rows[labels == label].mean(axis=0) for label in (0, 1)])
    assert report.settings["backend"] == target.backend_name
    np.testing.assert_array_equal(oracle.distances(rows, means, "cosine").argmin(axis=1), labels)
    assert (oracle.distances(rows, means).argmin(axis=1) != labels).any()


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "correlation", "seuclidean", "mahalanobis"])
def test_ward_heights_and_indices_are_those_of_the_embedded_rows(metric):
    X = np.random.default_rng(0).normal(size=(80, 4)) @ np.triu([1, 20, 300, 4000])
    candidate = sweep(X, "ward", k=4, metric=metric).best()
    np.testing.assert_allclose(candidate.structure[:, 2], linkage(embed_rows(X, metric), "ward")[:, 2])
    assert_centroid_indices(candidate, X, metric)


def test_minkowski_weights_scale_the_features():
    X, weights = np.random.default_rng(0).normal(size=(80, 3)), np.array([9, 0, 0.25])
    weighted, scaled = sweep(X, k=4, metric="minkowski", w=weights), sweep(X * weights**0.5, k=4)
    assert weighted.best().scores == pytest.approx(scaled.best().scores)


def make_misleading_data(metric):
    """Return three clusters under ``metric``, which Euclidean distances do not show."""
    rng, truth = np.random.default_rng(0), np.arange(120) % 3
    if metric == "hamming":
        is_changed = rng.random((120, 12)) < 0.15
        return np.where(is_changed, rng.integers(1000, size=(120, 12)), truth[:, None]).astype(float), truth
    if metric == "manhattan":
        X = rng.integers(2, size=(3, 200))[truth] + 0.05 * rng.normal(size=(120, 200))
        return np.column_stack([X, 15 * rng.normal(size=120)]), truth
    if metric == "canberra":
        return np.column_stack([0.01**truth * rng.uniform(1, 1.2, 120), rng.uniform(1000, 1200, 120)]), truth
    return make_directions(120)


@pytest.mark.parametrize("metric", ["manhattan", "hamming", "canberra", cosine])
def test_kmeans_and_ward_follow_a_metric_without_an_exact_embedding(target, monkeypatch, metric):
    monkeypatch.setattr(landmark_mds, "LANDMARK_COUNT", 40)
    X, truth = make_misleading_data(metric)
    options = {"method": ["kmeans", "ward"], "k": 3, "n_init": 2, "truth": truth, "indices": "ari"}
    backend = target.backend_name if metric in ("manhattan", "hamming") else "numpy"
    report = sweep(X, metric=metric, backend=backend, **options)
    assert (report.settings["backend"], report.table["ari"].tolist()) == (backend, [1, 1])
    assert sweep(X, backend="numpy", **options).table["ari"].max() < 0.3


def test_an_embedding_keeps_duplicate_rows_equal():
    X = np.random.default_rng(0).integers(9, size=(5, 7))[np.arange(999) % 5]
    assert sweep(X, k=8, metric="hamming").candidates[0].note.startswith("X has only 5 distinct rows")
    assert sweep(np.ones((9, 2)), k=2, metric="canberra").candidates[0].n_clusters == 1


def test_a_metric_without_centroids_has_no_centroid_indices():
    X, truth = make_misleading_data("canberra")
    candidate = evaluate(X, truth, metric="canberra").best()
    assert np.isnan([candidate.scores[index] for index in CENTROID_INDICES]).all()
    assert "the canberra metric has no centroids" in candidate.note
    with pytest.raises(ValueError, match="the canberra metric has no centroids"):
        evaluate(X, truth, metric="canberra", indices="gap")


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_gap_and_stability_ignore_the_norms(metric):
    X = make_directions(90)[0]
    report = sweep(X, k=[2, 3, 4], n_init=2, metric=metric, indices=["gap", "stability"])
    assert report.choices == {"gap": "kmeans k=3", "stability": "kmeans k=3"}


@pytest.mark.parametrize(("metric", "feature_count", "offset"), [("cosine", 2, 0), ("cosine", 8, 0), ("cosine", 8, 5)])
def test_the_gap_finds_one_cluster_in_unclustered_rows(metric, feature_count, offset):
    X = np.random.default_rng(0).normal(size=(300, feature_count)) + offset
    assert sweep(X, k=[2, 3, 4], n_init=1, metric=metric, indices="gap").best().name == "one cluster"


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "mahalanobis"])
def test_the_gap_reference_is_clustered_under_the_same_metric(metric):
    X = np.random.default_rng(0).random((150, 2)) * [1, 2]
    options = {"k": [2, 3, 4, 5], "n_init": 1, "metric": metric, "indices": "gap"}
    assert sweep(X, **options).best().name == "one cluster"
    assert sweep(X + 9 * np.eye(3, 2)[np.arange(150) % 3], **options).best().name == "kmeans k=3"


def test_two_features_are_projected_under_the_metric():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 2)) * rng.lognormal(size=(50, 1))
    _, coordinates, axis_names = evaluate(X, X[:, 0] > 0, metric="cosine").best()._projection()
    assert axis_names == []
    assert np.corrcoef(pdist(coordinates), pdist(embed_rows(X, "cosine")))[0, 1] == pytest.approx(1)
