import numpy as np
import pytest
from support import oracle
from support.samples import A_LABELS, KINDS, A, example, lattice, make

import gpuclust
from gpuclust.engine import space


@pytest.fixture(autouse=True)
def small_leaves(monkeypatch):
    monkeypatch.setattr(space, "LEAF_ROWS", (8, 8))


def check(target, X, labels, metric="euclidean"):
    found, (score, table) = gpuclust.dbcv(X, labels, metric=metric), oracle.dbcv(X, labels, metric)
    assert found.backend == target.backend_name
    oracle.assert_close(found.score, score, np.float64, absolute=True)
    clusters, expected = found.clusters.loc[list(table)], np.array(list(table.values()))
    oracle.assert_close(clusters["validity"], expected[:, 0], np.float64, absolute=True)
    oracle.assert_close(clusters[["sparseness", "separation"]], expected[:, 1:], np.float64)
    return found


@pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (11, np.float32)])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_data(target, kind, d, dtype):
    check(target, *make(kind, 160, d, 5, dtype))


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_each_metric_with_noise(target, metric):
    X, labels = make("blobs", 150, 3, 5)
    found = check(target, X, labels - 1, metric)
    assert (found.coverage, found.score) == pytest.approx((0.8, 0.8 * found.score_clustered))


def test_one_feature(target):
    check(target, *make("blobs", 90, 1, 3))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("d", "side"), [(2, 5), (2, 14), (6, 2)])
def test_grids_and_copies_in_any_order(target, d, side, seed):
    X = lattice(120, d, side, seed=seed)
    labels = (X[:, 0] >= side // 2) + 2 * (X[:, 1] >= side // 2)
    X[:, :2] += 3 * np.column_stack(np.divmod(labels, 2))[:, ::-1]
    order = np.random.default_rng(seed).permutation(len(X))
    assert check(target, X, labels).score == gpuclust.dbcv_score(X[order], labels[order])


def test_full_grids(target):
    square = np.indices((9, 9)).reshape(2, -1).T
    check(target, np.concatenate([square, np.add(square[:54], [12, 1])]), np.repeat([0, 1], [81, 54]))


def test_many_small_clusters_and_tiny_blocks(target):
    X, labels = make("blobs", 200, 3, 45)
    check(target, X, labels)
    with gpuclust.config_context(working_memory=0.01):
        check(target, X, labels % 3)


@pytest.mark.parametrize(("d", "scale"), [(768, 1), (200, 1e-4)])
def test_many_features_neither_overflow_nor_underflow(target, d, scale):
    X, labels = make("blobs", 45, d, 3)
    X[3] = X[labels == labels[3]][-1] + 1e-6
    assert 0 < check(target, X * scale, labels).score < 1


def test_shift_and_scale_change_nothing(target):
    X, labels = make("blobs", 60, 2, 3)
    X = (64 * X).round()
    for moved in X + 1.7e9, X * 2.0**-540, X * 2.0**530:
        assert gpuclust.dbcv_score(moved, labels) == pytest.approx(gpuclust.dbcv_score(X, labels), abs=1e-9)


def test_clusters_under_three_rows_score_zero(target):
    X, labels = [0, 1, 2, 10, 11, 12, 5, 20, 21], np.array([0, 0, 0, 1, 1, 1, 2, 3, 3])
    clusters = check(target, X, labels).clusters
    assert clusters["validity"].tolist() == pytest.approx([13 / 15, 13 / 15, 0, 0])
    assert clusters["neighbor"].isna().tolist() == [False, False, True, True]
    check(target, X, 3 - labels)
    assert gpuclust.dbcv_score(A, A_LABELS) == gpuclust.dbcv_score([0, 1, 2, 9, 9], [0, 0, 0, 1, 1]) == 0


def test_clusters_of_one_repeated_point(target):
    assert gpuclust.dbcv_score([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1]) == 1
    assert gpuclust.dbcv_score([0.1] * 6, [0, 0, 0, 1, 1, 1]) == 0


def test_it_prefers_the_true_moons_to_round_halves(target):
    X, truth = example("moons")
    assert gpuclust.dbcv_score(X, truth) > 0 > gpuclust.dbcv_score(X, X[:, 0] > 0.5)


def test_noise_warns_and_one_cluster_raises():
    with pytest.warns(UserWarning, match="counts as 0 in DBCV"):
        gpuclust.dbcv_score([0, 1, 10, 11, 50], [0, 0, 1, 1, -1])
    with pytest.raises(ValueError, match="at least 2 clusters"):
        gpuclust.dbcv([0, 1, 2], [0, 0, 0])
