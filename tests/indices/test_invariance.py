"""What must not change a score, and numbers on which other tools go wrong."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import oracle
from support.samples import A_LABELS, A, make

import gpuclust
from gpuclust import dunn, dunn_score, dunn_table, pairwise_distances, silhouette, silhouette_samples, silhouette_score

A_IN_A_PLANE = A * [0.6, 0.8]


def scores(X, labels, metric):
    return silhouette_samples(X, labels, metric=metric), dunn_table(X, labels, metric=metric).to_numpy()


def assert_same(found, expected, dtype):
    oracle.assert_close(found[0], expected[0], dtype, absolute=True)
    oracle.assert_close(found[1], expected[1], dtype)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_shift_scale_order_and_blocks(target, metric, dtype):
    X, labels = make("blobs", 140, 3, 5)
    # On this grid, every shift and scale below is exact.
    X = ((X * 64).round() / 64).astype(dtype)
    expected = scores(X, labels, metric)
    wide = dtype == np.float64
    if metric != "cosine":
        assert_same(scores(X + dtype(2.0 ** (44 if wide else 16)), labels, metric), expected, dtype)
    for exponent in (900, -900) if wide else (100, -100):
        assert_same(scores(X * dtype(3 * 2.0**exponent), labels, metric), expected, dtype)
    order = np.random.default_rng(0).permutation(len(X))
    assert_same(scores(X[order], 4 - labels[order], metric), (expected[0][order], expected[1]), dtype)
    with gpuclust.config_context(working_memory=0.01):
        assert_same(scores(X, labels, metric), expected, dtype)


@pytest.mark.parametrize("kind", ["blobs", "random_labels"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_thread_count(metric, kind):
    X, labels = make(kind, 6000, 6, 12, np.float32)
    results = []
    for threads in (1, 2, 5, 5):
        with gpuclust.config_context(threads=threads):
            results.append(scores(X, labels, metric))
        assert_same(results[-1], results[0], np.float32)
    assert all(np.array_equal(*pair) for pair in zip(results[-1], results[-2], strict=True))


def test_threads_calling_at_once_get_the_same_bits(target):
    cases = [make("blobs", 5000 if target.name != "emulated" else 200, 4, 8, np.float32, seed) for seed in range(4)]

    def score(case):
        return silhouette_samples(*case, backend=target.backend_name).tobytes()

    alone = list(map(score, cases))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, cases * 2)) == alone * 2


@pytest.mark.parametrize(
    "X",
    [
        A,
        A + 1.7e9,
        A.astype(np.int64) + 1_700_000_000,
        A.astype(np.int64) + 1_700_000_000_000_000_001,
        A.astype(np.uint64) + np.uint64(2**64 - 12),
        (A + 1e5).astype(np.float32),
        A * 1e-9,
        A * 1e160,
        A * 1e-165,
        A * 1e307,
        A * 1e-320,
        (A * 1e20).astype(np.float32),
        A.astype(np.float16),
        A.astype(np.longdouble),
        A.astype(">f8"),
        (23 * A).astype(np.uint8),
        (23 * A - 128).astype(np.int8),
    ],
    ids=lambda X: f"{X.dtype}-{X[-1, 0]}",
)
@pytest.mark.parametrize("features", [1, 2])
def test_four_points_anywhere(target, X, features):
    X = np.repeat(X, features, axis=1)
    assert silhouette_score(X, A_LABELS) == pytest.approx(0.899749, abs=1e-6)
    assert dunn_score(X, A_LABELS) == pytest.approx(9, rel=1e-5)
    assert dunn_score(X, A_LABELS, metric="sqeuclidean") == pytest.approx(81, rel=1e-5)


def test_distances_come_back_in_the_users_units(target):
    s, d = silhouette(A_IN_A_PLANE * 1e160, A_LABELS), dunn(A_IN_A_PLANE * 1e-165, A_LABELS)
    oracle.assert_close([s.a[0], s.b[0], d.separation, d.spread], [1e160, 10.5e160, 9e-165, 1e-165], np.float64)
    oracle.assert_close(pairwise_distances((A + 1e5).astype(np.float32)), abs(A - A.T), np.float32)


@pytest.mark.parametrize("change", [lambda X: X + 1e4, lambda X: X * 1e-8], ids=["shifted", "shrunk"])
def test_cosine_in_float32(target, change):
    X, labels = make("blobs", 120, 6, 3)
    X = change(X).astype(np.float32)
    expected = oracle.silhouette(X, labels, "cosine").values, oracle.dunn_table(X, labels, "cosine")
    assert_same(scores(X, labels, "cosine"), expected, np.float32)


def test_booleans_are_numbers(target):
    X, labels = make("blobs", 80, 12, 3)
    assert_same(scores(X > 0, labels, "euclidean"), scores((X > 0) * 1.0, labels, "euclidean"), np.float64)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_repeated_points(target, metric, dtype):
    labels = np.arange(90) % 3
    X = np.array([[0.1, 0.7, 0.3], [0.3, 0.1, 1e3], [7, 0.1, 0.1]], dtype)[labels]
    assert silhouette_score(X, labels, metric=metric) == 1
    assert (dunn_table(X, labels, metric=metric) == math.inf).all(axis=None)
    X[:] = 0.1
    assert silhouette_score(X, labels, metric=metric) == 0
    assert dunn_table(X, labels, metric=metric).isna().all(axis=None)


def test_parallel_rows_have_no_angle(target):
    X = np.arange(1, 41)[:, None] * [3.0, 7.0, 11.0]
    assert silhouette_score(X, np.arange(40) % 2, metric="cosine") == 0


def test_a_placeholder_does_not_flatten_the_other_rows(target):
    X, labels = np.vstack([A_IN_A_PLANE, [3e38, 0]]), np.append(A_LABELS, 2)
    for dtype in oracle.DTYPES:
        assert silhouette_score(X.astype(dtype), labels) == pytest.approx(0.719799, abs=1e-6)
    X[4] = 1e308
    assert silhouette_score(X, labels, noise=2) == pytest.approx(0.719799, abs=1e-6)
    for function in silhouette_score, dunn_score:
        with pytest.raises(ValueError, match="too wide a range"):
            function(X, labels)


def test_tiny_values_that_do_not_matter_are_accepted(target):
    assert silhouette_score(np.hstack([A, A * 1e-300]), A_LABELS) == pytest.approx(0.899749, abs=1e-6)
