"""Inputs large enough that the engine chooses for itself, and that memory matters."""

import numpy as np
import pytest
from support import oracle
from support.allocations import peak_of
from support.samples import make

import gpuclust
from gpuclust.engine import mean_distances


def exact_values(X, labels, rows, metric="euclidean"):
    sizes = np.bincount(labels)
    for row, distances in zip(rows, oracle.distances(X[rows], X, metric), strict=True):
        sums, own = np.bincount(labels, distances), labels[row]
        a = sums[own] / max(1, sizes[own] - 1)
        b = min(sums[others] / sizes[others] for others in np.flatnonzero(sizes) if others != own)
        yield (b - a) / max(a, b) * (sizes[own] > 1)


@pytest.mark.parametrize(
    ("kind", "d", "k", "metric", "route"),
    [
        ("blobs", 16, 30, "euclidean", "by_pruning"),
        ("noise", 2, 8, "chebyshev", "by_pruning"),
        ("random_labels", 16, 5, "euclidean", "by_dense_pass"),
        ("noise", 16, 5, "manhattan", "by_prefix_sums"),
        ("noise", 1, 5, "euclidean", "by_prefix_sums"),
        ("noise", 16, 5, "cosine", "by_moments"),
    ],
)
def test_the_route_that_is_chosen(monkeypatch, kind, d, k, metric, route):
    taken, real = [], getattr(mean_distances, route)
    monkeypatch.setattr(mean_distances, route, lambda *given: taken.append(route) or real(*given))
    X, labels = make(kind, 12_000, d, k, np.float32)
    values, rows = gpuclust.silhouette_samples(X, labels, metric=metric), np.arange(0, len(X), 97)
    assert taken == [route]
    oracle.assert_close(values[rows], list(exact_values(X, labels, rows, metric)), np.float32, absolute=True)


def test_thousands_of_tiny_clusters(target):
    n, k = (700, 300) if target.name == "emulated" else (35_000, 15_000)
    rng = np.random.default_rng(0)
    X, labels, rows = rng.normal(size=(n, 8)).astype(np.float32), rng.integers(k, size=n), np.arange(0, n, n // 25)
    values = gpuclust.silhouette_samples(X, labels)
    oracle.assert_close(values[rows], list(exact_values(X, labels, rows)), np.float32, absolute=True)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("function", [gpuclust.silhouette_score, gpuclust.dunn_score])
def test_memory_holds_nothing_of_size_n_by_k(monkeypatch, function, metric):
    # This array is never touched, and so takes no real memory, but it would be traced.
    monkeypatch.setattr("gpuclust.backends.cpu.backend.RECYCLED_BYTES", 0)
    n, k = 12_000, 1000
    X, labels = make("blobs", n, 2, k)
    function(X[:2000], labels[:2000], metric=metric)
    with gpuclust.config_context(working_memory=8, threads=2):
        peak = peak_of(lambda: function(X, labels, metric=metric))[1]
    assert peak < 16 * 2**20 < n * k * 2
