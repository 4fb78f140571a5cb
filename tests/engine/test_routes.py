"""Every shortcut, forced, against the oracle. Left alone, the engine would take the dense pass on data this small."""

import numpy as np
import pytest
from support import oracle
from support.samples import KINDS, clusters_of, make

import gpuclust
from gpuclust.engine import closest_pair, mean_distances
from gpuclust.engine.inner_radii import find_shapes
from gpuclust.engine.pruning import Bounds, by_pruning
from gpuclust.runtime.workspace import to_host

ROUTES = [
    ("euclidean", mean_distances.by_dense_pass),
    ("euclidean", lambda clusters: by_pruning(Bounds(clusters))),
    ("euclidean", lambda clusters: by_pruning(Bounds(clusters, find_shapes(clusters)[0]))),
    ("euclidean", lambda clusters: by_pruning(Bounds(clusters, find_shapes(clusters, with_axes=True)[-1]))),
    ("manhattan", lambda clusters: by_pruning(Bounds(clusters))),
    ("chebyshev", lambda clusters: by_pruning(Bounds(clusters))),
    ("manhattan", mean_distances.by_prefix_sums),
    ("sqeuclidean", mean_distances.by_moments),
    ("cosine", mean_distances.by_moments),
]
ROUTE_NAMES = [
    "dense",
    "centroids",
    "inner_radii",
    "axes",
    "manhattan",
    "chebyshev",
    "prefix_sums",
    "moments",
    "cosine",
]
SHAPES = [(260, 2, 7), (200, 20, 5), (150, 70, 12)]


def check_route(target, X, labels, metric, route):
    with target.backend() as backend:
        clusters, order = clusters_of(backend, X, labels, metric)
        own_sum, b, neighbor = map(to_host, route(clusters))
    expected = oracle.silhouette(X[order], labels[order], metric)
    others = np.maximum(np.bincount(labels)[labels[order]] - 1, 1)
    oracle.assert_close(clusters.points.restore(own_sum / others), expected.a, X.dtype)
    oracle.assert_close(clusters.points.restore(b), expected.b, X.dtype)
    oracle.assert_close(expected.means[np.arange(len(X)), neighbor], expected.b, X.dtype)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("metric", "route"), ROUTES, ids=ROUTE_NAMES)
def test_mean_distances(target, metric, route, kind):
    for dtype in oracle.DTYPES:
        if (metric, kind, dtype) == ("cosine", "far_apart", np.float64):
            continue  # The oracle itself cannot resolve angles of 1e-9.
        for seed, shape in enumerate(SHAPES):
            check_route(target, *make(kind, *shape, dtype, seed), metric, route)


@pytest.mark.parametrize("working_memory", [0.002, 0.05])
@pytest.mark.parametrize(("metric", "route"), ROUTES, ids=ROUTE_NAMES)
def test_mean_distances_in_small_blocks(target, metric, route, working_memory):
    with gpuclust.config_context(working_memory=working_memory):
        check_route(target, *make("unbalanced", 160, 3, 9), metric, route)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d", "k"), [(2600, 2, 3), (1800, 24, 4), (1300, 384, 2)])
def test_float32_keeps_its_promise_on_clusters_of_many_tiles(kind, n, d, k):
    X, labels = make(kind, n, d, k + (kind == "repeats"), np.float32)
    expected = oracle.silhouette(X, labels)
    with gpuclust.backends.choice.NumpyBackend() as backend:
        clusters, order = clusters_of(backend, X, labels)
        for _, route in ROUTES[0], ROUTES[2]:
            own_sum, b, _ = route(clusters)
            a = own_sum / np.maximum(clusters.sizes[clusters.labels] - 1, 1)
            oracle.assert_close(clusters.points.restore(a), expected.a[order], np.float32)
            oracle.assert_close(clusters.points.restore(b), expected.b[order], np.float32)


@pytest.mark.parametrize("kind", KINDS)
def test_inner_radii_bound_the_mean_distance_from_anywhere(target, kind):
    for shape in [*SHAPES, (900, 2, 3)]:
        X, labels = make(kind, *shape)
        with target.backend() as backend:
            clusters, _ = clusters_of(backend, X, labels)
            inner = clusters.points.restore(to_host(find_shapes(clusters)[0].radii))
        for label, radius in enumerate(inner):
            rows = X[labels == label] - X[labels == label][0]
            rows -= rows.mean(axis=0)
            probes = np.concatenate([scale * rows for scale in (0, 0.5, 1, -1, 30)])
            bounds = np.hypot(np.linalg.norm(probes, axis=1), radius)
            assert (bounds <= oracle.distances(probes, rows).mean(axis=1) * (1 + 1e-12)).all()


def test_bounds_leave_few_pairs_even_in_noise():
    from sklearn.cluster import KMeans

    X = np.random.default_rng(0).normal(size=(6000, 32))
    with gpuclust.backends.choice.NumpyBackend() as backend:
        clusters, _ = clusters_of(backend, X, KMeans(30, n_init=1, random_state=0).fit_predict(X))
        assert Bounds(clusters).wanted(slice(None)).mean() > 0.9
        assert Bounds(clusters, find_shapes(clusters)[0]).wanted(slice(None)).mean() < 0.3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("scatter_cost", [0, 1e9], ids=["requests", "dense"])
def test_closest_pair_by_bounds(target, monkeypatch, scatter_cost, metric, kind):
    monkeypatch.setattr(closest_pair, "SEED_ROWS", 6)
    monkeypatch.setattr(closest_pair, "SCATTER_COST", scatter_cost)
    for seed, shape in enumerate(SHAPES):
        X, labels = make(kind, *shape, oracle.DTYPES[seed % 2], seed)
        distances = np.where(labels[:, None] == labels, np.inf, oracle.distances(X, X, metric))
        with gpuclust.config_context(working_memory=[256, 0.02, 256][seed]), target.backend() as backend:
            clusters, _ = clusters_of(backend, X, labels, metric)
            link = closest_pair.by_bounds(clusters)
        oracle.assert_close(clusters.points.restore(link.distance), distances.min(), X.dtype)
        oracle.assert_close(distances[labels == link.first][:, labels == link.second].min(), distances.min(), X.dtype)


def test_more_requests_than_memory_holds_still_spare_most_pairs(target):
    X, labels = make("blobs", 1500, 16, 12)
    labels = 2 * labels + (X[:, 0] > np.array([X[labels == each, 0].mean() for each in range(12)])[labels])
    with target.backend() as backend:
        clusters, _ = clusters_of(backend, X, labels)
        expected = closest_pair.by_bounds(clusters)
        clusters.most_requests, clusters.searched_pairs = 20, 0
        assert closest_pair.by_bounds(clusters) == expected
    assert clusters.searched_pairs < 0.1 * 1500**2
