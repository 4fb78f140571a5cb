import numpy as np
import pytest
from support import oracle
from support.samples import KINDS, A, kinds_for, lattice, make

import gpuclust
from gpuclust import pairwise_distances, pairwise_distances_chunked


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_agrees_with_the_oracle(target, metric, dtype):
    for kind in kinds_for(metric):
        X, _ = make(kind, 130, 7, 4, dtype)
        square, oblong = pairwise_distances(X, metric=metric), pairwise_distances(X[:67], X[50:], metric=metric)
        assert square.dtype == oblong.dtype == dtype
        assert (square == square.T).all()
        expected = oracle.distances(X, X, metric)
        oracle.assert_close(square, expected, dtype)
        oracle.assert_close(oblong, expected[:67, 50:], dtype)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize(("n", "d"), [(1700, 2), (1700, 12), (900, 384), (200, 3000), (60, 20_000)])
def test_every_float32_distance_of_many_tiles_is_accurate(n, d, metric, kind):
    X, _ = make(kind, n, d, 4, np.float32)
    found = pairwise_distances(X, metric=metric)
    assert (found == found.T).all()
    oracle.assert_close(found[::3], oracle.distances(X[::3], X, metric), np.float32)


def test_blocks_keep_to_the_working_memory(target):
    pytest.importorskip("psutil")
    X, _ = make("blobs", 100, 3, 2)
    with gpuclust.config_context(working_memory=0.01):
        blocks, whole = list(pairwise_distances_chunked(X, X[:70])), pairwise_distances(X, X[:70])
    assert len(blocks) == 6
    assert max(block.nbytes for block in blocks) <= 0.01 * 2**20
    for found in np.concatenate(blocks), whole:
        oracle.assert_close(found, oracle.distances(X, X[:70]), np.float64)


def test_mixed_types_are_computed_in_float64(target):
    found = pairwise_distances(A.astype(np.float32), A + 1e-9)
    oracle.assert_close(found, oracle.distances(A, A + 1e-9), np.float64)


@pytest.mark.parametrize("scale", [1e25, 1e-25])
def test_distances_too_large_or_small_for_float32_come_as_float64(target, scale):
    X = (A * scale).astype(np.float32)
    oracle.assert_close(pairwise_distances(X, metric="sqeuclidean"), oracle.distances(X, X, "sqeuclidean"), np.float32)


def test_small_distances_survive_beside_a_huge_value(target):
    X = np.array([[0, 0], [3e-9, 4e-9], [1e300, 0]])
    oracle.assert_close(pairwise_distances(X), [[0, 5e-9, 1e300], [5e-9, 0, 1e300], [1e300, 1e300, 0]], np.float64)


def test_a_matrix_larger_than_memory_is_refused(target):
    pytest.importorskip("psutil")
    X = np.zeros((3_000_000, 1), np.float32)
    with pytest.raises(MemoryError, match=r"3,000,000 x 3,000,000 .* pairwise_distances_chunked"):
        pairwise_distances(X)


@pytest.mark.parametrize("function", [pairwise_distances, pairwise_distances_chunked])
def test_bad_input_is_refused_at_the_call(function):
    with pytest.raises(ValueError, match="X has 1 feature, but Y has 2"):
        function(A, np.ones((3, 2)))
    with pytest.raises(ValueError, match="Y has NaN in 1 row"):
        function(A, [[1], [np.nan]])


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize(("side", "step", "shift"), [(2, 1, 0), (256, 1, 0), (5, 0.125, -1000), (2**15, 2.0**-20, 0)])
def test_squares_on_a_grid_are_rounded_only_once(dtype, side, step, shift):
    X = (lattice(400, 30, side, step) + shift).astype(dtype)
    X[1::2] = X[::2] + step * np.eye(30, dtype=dtype)[0] * (X[::2] < X.max())
    found, expected = pairwise_distances(X, metric="sqeuclidean"), oracle.distances(X, X, "sqeuclidean")
    oracle.assert_close(found, expected, dtype)
    if side <= 256 or dtype == np.float64:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_one_value_off_the_grid_is_noticed(dtype):
    X = lattice(600, 300, 200).astype(dtype)
    X[-2:] = X[0] * (np.arange(300) > 0)
    X[-1, 0] = 1e-4
    assert pairwise_distances(X)[-1, -2] == pytest.approx(1e-4)
