import numpy as np
import pytest
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from support import oracle
from support.allocations import peak_of
from support.samples import KINDS, example, lattice, make

import gpuclust
from gpuclust.clusterers import hdbscan
from gpuclust.engine import space

# File, eps, min_samples; then clusters, noise, core rows and purity without noise, where published.
PUBLISHED = [
    ("moons", 0.15, 5, 17, 97, 137, 1),
    ("moons", 0.25, 5, 4, 7, 275, 1),
    ("moons", 0.35, 5, 2, 1, 297, 1),
    ("moons", 0.6, 5, 2, 0, 300, 1),
    ("moons", 1.2, 5, 1, 0, 300, 0.5),
    ("moons", 0.35, 2, 2, 1, 299, None),
    ("moons", 0.35, 10, 4, 7, 259, None),
    ("moons", 0.35, 30, 0, 300, 0, None),
    ("densities", 0.2, 5, 2, 134, None, 0.987952),
    ("densities", 0.35, 5, 6, 66, None, 0.974359),
    ("densities", 0.6, 5, 2, 15, None, 0.547368),
    ("densities", 1.0, 5, 1, 2, None, 0.503356),
    ("densities", 1.6, 5, 1, 0, None, 0.5),
]


@pytest.fixture
def small_leaves(monkeypatch):
    monkeypatch.setattr(space, "LEAF_ROWS", (8, 8))


def check(target, X, eps, min_samples=(1, 2, 5, 14), metric="euclidean"):
    r = gpuclust.sweep(
        X, "dbscan", eps=eps, min_samples=min_samples, metric=metric, indices="purity", truth=X[:, 0] > 0
    )
    assert r.settings["backend"] == target.backend_name
    algorithm = "brute" if metric in ("cosine", "sqeuclidean") else "kd_tree"
    for each in r:
        theirs = cluster.DBSCAN(**each.params, metric=metric, algorithm=algorithm).fit(X.astype(float))
        assert each.labels.tolist() == theirs.labels_.tolist(), each.name
        n_core, n_noise = len(theirs.core_sample_indices_), (theirs.labels_ < 0).sum()
        assert each.facts == {"n_core": n_core, "n_border": len(X) - n_core - n_noise, "n_noise": n_noise}


@pytest.mark.usefixtures("small_leaves")
@pytest.mark.parametrize("d", [2, 10])
@pytest.mark.parametrize("kind", KINDS)
def test_labels_are_scikit_learns(target, kind, d):
    X = make(kind, 200, d, 5, np.float32)[0]
    distances = oracle.distances(X, X)
    check(target, X, np.quantile(distances[distances > 0], [0.004, 0.02, 0.05, 0.2]))


@pytest.mark.parametrize("metric", oracle.METRICS[1:])
def test_other_metrics(target, metric):
    X = make("blobs", 150, 3, 5)[0]
    check(target, X, np.quantile(oracle.distances(X, X, metric), [0.02, 0.06]) * 1.001, metric=metric)


@pytest.mark.usefixtures("small_leaves")
@pytest.mark.parametrize("step", [1.0, 0.1, 0.3])
@pytest.mark.parametrize(("d", "side"), [(1, 150), (2, 18), (3, 7), (7, 3)])
def test_ties_at_eps_and_shared_border_rows(target, d, side, step):
    """Tenths differ in their last bits, so which pairs lie within eps hangs on how each step is rounded."""
    check(target, lattice(250, d, side, step), step * np.sqrt([1, 2, 3, 4]), (3, 4, 7, 20))


def test_tiny_inputs(target):
    check(target, np.array([[0.0, 0, 0], [1, 1, 1]]), [3**0.5], [2])
    check(target, np.array([[0.0], [1], [1]]), [0.5, 1, 1e300], (1, 2, 3, 4))
    check(target, np.zeros((4, 2)), [1], (4, 5))
    assert gpuclust.sweep(np.zeros((9, 2)), "dbscan").table["n_clusters"].tolist() == [1]


@pytest.mark.parametrize(("name", "eps", "min_samples", "clusters", "noise", "core", "purity"), PUBLISHED)
def test_the_published_table(target, name, eps, min_samples, clusters, noise, core, purity):
    X, truth = example(name)
    r = gpuclust.sweep(X, "dbscan", eps=eps, min_samples=min_samples, truth=truth, indices="purity_clustered")
    row = r.table.iloc[0]
    assert (row["n_clusters"], row["n_noise"]) == (clusters, noise)
    assert core in (None, row["n_core"])
    assert purity in (None, pytest.approx(row["purity_clustered"], abs=1e-6))


@pytest.mark.parametrize(
    ("name", "eps", "expected"),
    [
        ("blobs", 0.6, [0.534031, 0.51, 1 - 0.045]),
        ("moons", 0.35, [1, 0.996667, 1 - 0.003333]),
        ("densities", 0.5, [0.963768, 0.886667, 1 - 0.08]),
    ],
)
def test_both_forms_of_purity(target, name, eps, expected):
    X, truth = example(name)
    table = gpuclust.sweep(X, "dbscan", eps=eps, truth=truth, indices="inertia").table
    assert table[["purity_clustered", "purity", "coverage"]].iloc[0].tolist() == pytest.approx(expected, abs=1e-6)


def test_the_moons_are_found_with_no_eps(target):
    X, truth = example("moons")
    r = gpuclust.sweep(X, "dbscan", truth=truth)
    assert (r.rule, r.best().n_clusters, r.best().scores["purity_clustered"]) == ("dbcv", 2, 1)
    assert r.best().coverage > 0.99
    assert r.best().scores["dbcv"] == gpuclust.dbcv_score(X, r.best().labels, noise=-1)


@pytest.mark.parametrize("d", [2, 50])
def test_the_default_grid_finds_blobs_beside_a_far_outlier(d):
    truth = np.arange(600) % 4
    X = np.random.default_rng(0).normal(size=(600, d))
    X[:, :2] += 14 * np.column_stack(np.divmod(truth, 2))
    X[0] = 1e6
    best = gpuclust.sweep(X, "dbscan", min_samples=[5, 20], truth=truth).best()
    assert best.n_clusters == 4
    assert best.scores["purity"] > 0.9


def test_memory_does_not_depend_on_eps():
    X = np.random.default_rng(0).random((180_000, 2))
    gpuclust.sweep(X[:50], "dbscan", indices="inertia")
    peaks = [peak_of(lambda eps=eps: gpuclust.sweep(X, "dbscan", eps=eps, indices="inertia"))[1] for eps in (1e-4, 1.0)]
    assert peaks[1] < 1.2 * peaks[0] < 400e6


def test_hdbscan_is_scikit_learns(target):
    X, truth = example("densities")
    r = gpuclust.sweep(X, "hdbscan", min_cluster_size=[10, 50], min_samples=4, metric="manhattan", truth=truth)
    assert r.rule == "dbcv"
    for each in r:
        assert (
            each.labels.tolist()
            == cluster.HDBSCAN(**each.params, metric="manhattan", copy=True).fit_predict(X).tolist()
        )
    assert gpuclust.sweep(X[:50], "hdbscan").table["min_cluster_size"].tolist() == [5, 10, 20]


@pytest.mark.parametrize("scale", [1e-165, 1e160])
def test_hdbscan_at_any_scale(scale):
    X = example("moons")[0]
    plain, scaled = (gpuclust.sweep(X * each, "hdbscan", min_cluster_size=10).candidates[0] for each in (1, scale))
    assert scaled.sizes.tolist() == plain.sizes.tolist()


def test_small_min_samples_leave_many_tiny_clusters():
    r = gpuclust.sweep(example("moons")[0], "dbscan", min_samples=[1, 2])
    assert r.table["smallest"].min() == 1
    assert r.best().scores["dbcv"] > 0.4


def test_optics_as_an_estimator():
    X, truth = example("moons")
    r = gpuclust.sweep(X, cluster.OPTICS(cluster_method="dbscan"), eps=[0.15, 0.4, 1.2], truth=truth)
    assert (r.rule, r.best().name, r.best().scores["purity_clustered"]) == ("dbcv", "OPTICS eps=0.4", 1)


def test_noise_can_be_scored_as_a_cluster():
    X = example("moons")[0]
    runs = [gpuclust.sweep(X, "dbscan", eps=0.25, noise=noise).candidates[0] for noise in (None, 0)]
    assert [(each.n_clusters, each.coverage < 1) for each in runs] == [(5, False), (4, True)]


@pytest.mark.parametrize(
    "grid", [{"eps": 0}, {"eps": np.nan}, {"eps": "1"}, {"min_samples": 0}, {"min_cluster_size": 1}]
)
def test_bad_values(grid):
    with pytest.raises(ValueError, match=f"{next(iter(grid))} must be"):
        gpuclust.sweep([0, 1, 2], ["dbscan", "hdbscan"], **grid)


@pytest.mark.parametrize(("eps", "cosine"), [(0.25, (3, 4)), (0.2, (4, 5)), (0.5, (1, 2))])
def test_an_angle_of_just_eps_is_within_it(target, eps, cosine):
    X = np.random.default_rng(0).random((150, 12)) < 0.35
    X = X[X.any(axis=1)].astype(int)
    products, lengths = X @ X.T, X.sum(axis=1)
    is_far = (products * cosine[1]) ** 2 < cosine[0] ** 2 * np.outer(lengths, lengths)
    for count in 2, 5, 25:
        expected = cluster.DBSCAN(0.5, min_samples=count, metric="precomputed").fit_predict(is_far.astype(float))
        r = gpuclust.sweep(X, "dbscan", eps=eps, min_samples=count, metric="cosine", indices="inertia")
        assert r.settings["backend"] == target.backend_name
        np.testing.assert_array_equal(r.candidates[0].labels, expected)


def test_a_minkowski_distance_of_just_eps_is_within_it(target):
    for *row, eps in (3, 4, 5, 6), (2, 17, 40, 41), (11, 15, 27, 29):
        X = [[0, 0, 0], row, [900, 900, 900]]
        r = gpuclust.sweep(X, "dbscan", eps=eps, min_samples=2, metric="minkowski", p=3, indices="inertia")
        assert (r.settings["backend"], r.candidates[0].labels.tolist()) == (target.backend_name, [0, 0, -1])


def test_a_report_without_clusters_says_why():
    with pytest.raises(ValueError, match=r"undefined for every labeling, as for dbscan.*all rows are noise"):
        gpuclust.sweep(make("noise", 30, 2, 2)[0], "dbscan", eps=1e-9).best()


@pytest.mark.parametrize("metric", ["canberra", "seuclidean", "hamming", "cosine", "sqeuclidean", "jensenshannon"])
def test_hdbscan_takes_linear_memory_under_any_metric(monkeypatch, metric):
    X = np.random.default_rng(0).random((2500, 2)) + 1
    options = {"min_cluster_size": 50, "metric": metric, "indices": "purity", "truth": X[:, 0] > 1.5}
    gpuclust.sweep(X, "hdbscan", **options)
    monkeypatch.setattr("gpuclust.runtime.memory.free_host_memory", lambda: 2**26)
    with gpuclust.config_context(working_memory=4):
        report, peak_bytes = peak_of(lambda: gpuclust.sweep(X, "hdbscan", **options))
    assert report.candidates[0].labeling is not None
    assert peak_bytes < 4 * len(X) ** 2


@pytest.mark.parametrize("metric", ["cosine", "sqeuclidean"])
@pytest.mark.parametrize("duplicate_count", [0, 40])
def test_hdbscan_on_the_spanning_tree_agrees_with_scikit_learn(target, monkeypatch, metric, duplicate_count):
    """Edges tie under mutual reachability, and their order may move a few rows."""
    X = make("blobs", 240, 5, 4)[0]
    X = np.concatenate([X, X[np.arange(duplicate_count) % 5]])
    options = {"min_cluster_size": 15, "min_samples": [1, 5, None], "metric": metric, "indices": "inertia"}
    expected_report = gpuclust.sweep(X, "hdbscan", **options)
    monkeypatch.setattr(hdbscan, "MAX_ALL_PAIRS_ROWS", 0)
    report = gpuclust.sweep(X, "hdbscan", **options)
    assert report.settings["backend"] == target.backend_name
    for actual, expected in zip(report, expected_report, strict=True):
        assert actual.n_clusters == expected.n_clusters > 1
        assert adjusted_rand_score(actual.labels, expected.labels) > (
            0.97 if actual.params["min_samples"] != 1 else 0.9999
        )
    with pytest.raises(ValueError, match="min_samples=999 exceeds the"):
        gpuclust.sweep(X, "hdbscan", min_samples=999, metric=metric)
