import sys
from itertools import combinations

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from support import oracle
from support.samples import make

import gpuclust
from gpuclust import sweep
from gpuclust.clusterers import kmeans
from gpuclust.clusterers.lloyd import lloyd
from gpuclust.clusterers.weighted_rows import WeightedRows, draw
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.runtime.workspace import to_host


def inertias(X, **grid):
    return sweep(X, indices="inertia", **grid).table["inertia"].to_numpy()


def unbalanced(rng):
    return np.concatenate([rng.normal(size=(n, 6)) + 25 * rng.normal(size=6) for n in (5000, 900, 50, 10, 4, 2)])


@pytest.mark.parametrize(
    "data",
    [
        lambda rng: load_digits().data[:900],
        lambda rng: make_blobs(6000, 12, centers=15, random_state=3)[0],
        lambda rng: rng.random((6000, 2)),
        lambda rng: rng.standard_t(2, size=(6000, 4)),
        unbalanced,
    ],
    ids=["digits", "blobs", "uniform", "heavy_tails", "unbalanced"],
)
def test_as_good_as_ten_restarts_of_scikit_learn(data):
    X, ks = data(np.random.default_rng(0)).astype(np.float32), [2, 4, 6, 11, 15, 24]
    ratios = inertias(X, k=ks) / [KMeans(k, n_init=10, random_state=0).fit(X).inertia_ for k in ks]
    assert ratios.mean() < 1.01
    assert ratios.max() < 1.03


def test_small_data_gets_the_optimum():
    for seed in range(12):
        X = np.sort(np.random.default_rng(seed).normal(size=14))
        best = [
            min(sum(part.var() * len(part) for part in np.split(X, cuts)) for cuts in combinations(range(1, 14), k - 1))
            for k in (2, 3, 4)
        ]
        oracle.assert_close(inertias(X, k=[2, 3, 4], random_state=seed), best, np.float64)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("sampled", [False, True])
def test_finds_separate_blobs(target, monkeypatch, dtype, sampled):
    if sampled:
        monkeypatch.setattr(kmeans, "SAMPLE_ROWS", 50)
        monkeypatch.setattr(kmeans, "SAMPLE_ROWS_PER_CLUSTER", 1)
    X, truth = make_blobs([100, 50, 20, 2], 3, centers=30 * np.eye(4, 3), random_state=0)
    r = sweep(X.astype(dtype), k=4, truth=truth, indices="ari")
    assert (r.settings["backend"], r.best().scores["ari"]) == (target.backend_name, 1)


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 1e4), (np.float64, 1e6), (np.float64, 1e12)])
def test_finds_narrow_clusters_far_from_each_other(target, dtype, far):
    rng, truth = np.random.default_rng(0), np.arange(120) % 4
    X = 0.01 * rng.normal(size=(120, 2)) + np.array([far, far + 1, -far, -far - 1])[truth, None]
    assert sweep(X.astype(dtype), k=4, n_init=3, truth=truth, indices="ari").best().scores["ari"] == 1


def test_an_empty_cluster_is_repaired(target):
    with target.backend() as backend:
        points = Points(backend.asarray(np.array([[0.0], [1], [10], [11], [20]])), Form.EUCLIDEAN, FLOAT64)
        rows = WeightedRows(backend, points.values, backend.asarray(np.full(5, 0.2)), backend.nearest(points, np.inf))
        found = lloyd(rows, backend.asarray(np.array([[[0.0], [500], [600]], [[0], [10], [20]]])), 0)
    assert [len(set(labels)) for labels in to_host(found.labels)] == [3, 3]
    assert to_host(found.mean_squares) == pytest.approx([0.2, 0.2])


def test_more_clusters_than_distinct_rows(target):
    table = sweep(np.repeat([[0.1, 5], [0.3, 1], [9, 2]], 7, axis=0), k=[3, 5, 30], n_init=2).table
    assert table["n_clusters"].tolist() == [3, 3, 3]
    assert table["inertia"].tolist() == [0, 0, 0]
    assert table["note"].tolist() == ["", "X has only 3 distinct rows", "X has only 3 distinct rows"]


def test_a_fit_depends_on_its_seed_and_on_nothing_else():
    X = make("noise", 5000, 3, 2)[0]

    def labels(threads=2, **options):
        with gpuclust.config_context(threads=threads):
            return sweep(X, indices="inertia", n_init=2, **options).candidates[-1].labels.tobytes()

    assert labels(k=9) == labels(k=[3, 4, 9]) == labels(k=9, threads=1)
    assert len({labels(k=9), labels(k=9, random_state=1), labels(k=9, seed=1)}) == 3


def test_draws_follow_the_chances():
    chances = np.array([[1.0, 0, 3], [0, 0, 0], [0, 5e-30, 0]])
    drawn = draw(np, chances, np.tile((np.arange(12) + 0.5) / 12, (3, 1)))
    assert [np.bincount(each, minlength=3).tolist() for each in drawn] == [[3, 0, 9], [4, 4, 4], [0, 12, 0]]


def test_only_labels_and_the_best_silhouettes_leave_the_device(emulated):
    X = sys.modules["cupy"].asarray(make("blobs", 400, 30, 3)[0])
    for _ in ("The first use checks the kernels.", "This one counts."):
        emulated.counts.clear()
        sweep(X, k=3, n_init=2, standardize=True)
    assert 40 * len(X) < emulated.counts["bytes_to_host"] < 40 * len(X) + 2000


def make_blobs_with_outliers(row_count, extreme_value, dtype):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(row_count, 4)) + 8 * np.eye(4)[rng.integers(4, size=row_count)]
    X[rng.choice(row_count, 5, replace=False)] += 3000
    X[rng.integers(row_count), 1] = extreme_value
    return X.astype(dtype)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("extreme_value", [3e4, 999999, 1e9])
def test_an_extreme_outlier_does_not_hide_less_distant_ones(dtype, extreme_value):
    X, ks = make_blobs_with_outliers(10_000, extreme_value, dtype), range(3, 8)
    expected = [KMeans(k, n_init=10, random_state=0, tol=0).fit(X.astype(float)).inertia_ for k in ks]
    for seed in range(4):
        actual = inertias(X, k=ks, random_state=seed)
        assert (actual / expected).max() < 1.03
        assert (np.diff(actual) < 0).all()


def test_the_restart_sample_holds_outliers_of_every_scale(target, monkeypatch):
    monkeypatch.setattr(kmeans, "SAMPLE_ROWS", 100)
    monkeypatch.setattr(kmeans, "SAMPLE_ROWS_PER_CLUSTER", 1)
    report = sweep(make_blobs_with_outliers(1000, 999999, np.float32), k=3, n_init=1, seed=range(6), indices="inertia")
    assert report.settings["backend"] == target.backend_name
    assert [sorted(candidate.sizes) for candidate in report] == [[1, 5, 994]] * 6
