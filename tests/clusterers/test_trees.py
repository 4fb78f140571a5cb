import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score
from support import oracle
from support.allocations import peak_of
from support.samples import example, lattice, make

import gpuclust
from gpuclust.clusterers import all_pairs, condensed_linkage
from gpuclust.clusterers.linkage import LINKAGES
from gpuclust.runtime import memory


def cut(X, method, k, **options):
    return gpuclust.sweep(X, method, k=k, indices="inertia", **options).candidates[0].labels


@pytest.mark.parametrize("d", [2, 70])
@pytest.mark.parametrize("method", LINKAGES)
def test_the_tree_is_scipys(target, method, d):
    X = make("blobs", 150, d, 4, np.float32)[0]
    np.testing.assert_allclose(gpuclust.linkage(X, method), hierarchy.linkage(X.astype(float), method), rtol=1e-9)


@pytest.mark.parametrize("d", [2, 70])
@pytest.mark.parametrize("step", [1, 0.1])
@pytest.mark.parametrize("method", LINKAGES[1:])
def test_small_trees_break_ties_as_scipy_does(method, step, d):
    X = lattice(200, d, 3, step)
    np.testing.assert_allclose(gpuclust.linkage(X, method), hierarchy.linkage(X, method), rtol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 40])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("method", ["complete", "average"])
def test_large_trees_with_copies(target, monkeypatch, method, metric, count):
    measured, real = [], all_pairs._condensed
    monkeypatch.setattr(all_pairs, "AS_SCIPY_ROWS", 0)
    monkeypatch.setattr(all_pairs, "_condensed", lambda *given: measured.append(len(given[1])) or real(*given))
    X = make("blobs", 40, 3, 4)[0][np.random.default_rng(0).permutation(120) ** 2 % 121 % count]
    tree, expected = gpuclust.linkage(X, method, metric=metric), hierarchy.linkage(X, method, metric)
    assert hierarchy.is_valid_linkage(tree)
    np.testing.assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(expected), rtol=1e-9, atol=1e-14)
    assert max(measured, default=1) == (len(np.unique(X, axis=0)) if method == "complete" else len(X))


@pytest.mark.parametrize("method", LINKAGES[1:])
def test_large_trees_are_scipys_from_any_input(monkeypatch, method):
    monkeypatch.setattr(all_pairs, "AS_SCIPY_ROWS", 0)
    X = make("blobs", 90, 70, 4)[0]
    trees = [gpuclust.linkage(X, method), gpuclust.linkage(csr_array(X), method)]
    trees += [] if method == "ward" else [gpuclust.linkage(pdist(X), method, metric="precomputed")]
    for tree in trees:
        np.testing.assert_allclose(tree, hierarchy.linkage(X, method), rtol=1e-9)


@pytest.mark.parametrize("method", LINKAGES[1:])
def test_large_trees_break_ties_alike_in_any_order_of_the_rows(monkeypatch, method):
    monkeypatch.setattr(all_pairs, "AS_SCIPY_ROWS", 0)
    X, order = lattice(150, 3, 5), np.random.default_rng(0).permutation(150)
    plain, shuffled = (squareform(hierarchy.cophenet(gpuclust.linkage(each, method))) for each in (X, X[order]))
    np.testing.assert_array_equal(shuffled, plain[np.ix_(order, order)])


@pytest.mark.parametrize("metric", oracle.METRICS[1:])
@pytest.mark.parametrize("method", LINKAGES[:3])
def test_other_metrics(target, method, metric):
    X = make("blobs", 60, 4, 3)[0]
    expected = hierarchy.linkage(pdist(X, "cityblock" if metric == "manhattan" else metric), method)
    np.testing.assert_allclose(gpuclust.linkage(X, method, metric=metric), expected, rtol=1e-9)


@pytest.mark.parametrize("method", LINKAGES)
def test_shift_and_scale(target, method):
    X = make("blobs", 60, 2, 3)[0].astype(np.float32).astype(float).round(0) + lattice(60, 2, 2**12, 2.0**-12)
    tree = gpuclust.linkage(X, method)
    for moved, scale in (X + 1.7e9, 1), (X * 1e160, 1e160), (X * 1e-165, 1e-165):
        np.testing.assert_allclose(gpuclust.linkage(moved, method)[:, 2] / scale, tree[:, 2], rtol=1e-9)


@pytest.mark.parametrize("method", LINKAGES)
def test_tied_heights_still_give_exactly_k_nested_clusters(target, method):
    X = lattice(40, 2, 4)
    assert hierarchy.is_valid_linkage(gpuclust.linkage(X, method))
    r = gpuclust.sweep(X, method, k=range(1, 42), indices="inertia")
    assert r.table["n_clusters"].tolist() == [*range(1, 41), 40]
    assert "only 40 rows" in r.candidates[-1].note
    for coarse, fine in zip(r.candidates, r.candidates[1:], strict=False):
        assert gpuclust.purity_score(coarse.labels, fine.labels) == 1


@pytest.mark.parametrize("method", LINKAGES)
def test_cuts_at_heights(target, method):
    X = make("blobs", 80, 2, 4)[0]
    tree = gpuclust.linkage(X, method)
    heights = [0, float(tree[60, 2]), 1.5, 1e9]
    r = gpuclust.sweep(X, method, height=heights, k=3, indices="inertia")
    assert [each.params for each in r] == [*({"height": height} for height in heights), {"k": 3}]
    for height, candidate in zip(heights, r, strict=False):
        assert adjusted_rand_score(candidate.labels, hierarchy.fcluster(tree, height, "distance")) == 1


@pytest.mark.parametrize("method", LINKAGES)
def test_heights_that_underflow_are_refused_but_copies_are_not(target, method):
    X = np.vstack([make("noise", 30, 3, 2)[0], [[0, 1e250, 0]]])
    with pytest.raises(ValueError, match="too wide a range"):
        gpuclust.linkage(X, method)
    assert gpuclust.linkage(X[[0, 0, -1]], method)[:, 2].tolist() == [0, pytest.approx(1.1e250, rel=0.1)]


def test_wards_heights_are_accurate_and_never_fall():
    copies = np.random.default_rng(0).normal(size=(5, 2)).repeat(20, axis=0)
    assert gpuclust.sweep(copies, "ward", height=0, indices="inertia").candidates[0].n_clusters == 5
    X = make("far_apart", 200, 2, 4)[0]
    np.testing.assert_allclose(gpuclust.linkage(X, "ward")[:, 2], hierarchy.ward(X)[:, 2], rtol=1e-9)
    assert hierarchy.is_monotonic(gpuclust.linkage(lattice(300, 3, 8, seed=2), "ward"))


def test_the_eight_points(target):
    X, _ = example("eight")
    heights = [0.316228, 0.316228, 0.360555, 0.412311, 0.412311, 5.166237, 5.307542]
    np.testing.assert_allclose(gpuclust.linkage(X, "single")[:, 2], heights, atol=1e-6)
    best = gpuclust.sweep(X, "single").best("height_jump")
    assert (best.n_clusters, best.facts["height_jump"]) == pytest.approx((3, 5.166237 - 0.412311), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "purities"),
    [
        ("blobs", {"single": 0.54, "complete": 0.985, "average": 0.985, "ward": 0.98, "kmeans": 0.985}),
        ("moons", {"single": 1, "complete": 0.873333, "average": 0.85, "ward": 0.85, "kmeans": 0.726667}),
        ("densities", {"ward": 0.956667, "kmeans": 0.94}),
    ],
)
def test_the_published_purities(target, name, purities):
    X, truth = example(name)
    r = gpuclust.sweep(X, list(purities), k=2, n_init=15, truth=truth, indices="purity")
    assert r.settings["backend"] == target.backend_name
    assert {each.method: each.scores["purity"] for each in r} == pytest.approx(purities, abs=1e-6)


def test_a_bridge_chains_single_linkage_but_not_ward(target):
    X, truth = example("bridge")
    for method, rows, purity in ("single", 200, 1), ("ward", 200, 1), ("single", 212, 0.505), ("ward", 212, 1):
        assert gpuclust.purity_score(truth[:200], cut(X[:rows], method, 2)[:200]) == pytest.approx(purity)


@pytest.mark.parametrize("method", ["complete", "average"])
def test_the_distances_are_held_once(method):
    X = make("blobs", 4000, 2, 4)[0]
    gpuclust.linkage(X[:2100], method)
    with gpuclust.config_context(working_memory=8, threads=2):
        assert peak_of(lambda: gpuclust.linkage(X, method))[1] < 1.4 * 4 * len(X) ** 2


def test_what_cannot_fit_is_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr(memory, "free_host_memory", lambda: 2**30)
    monkeypatch.setattr("gpuclust.clusterers.kmeans.KMeans.fit", None)
    X = np.zeros(10**5)
    with pytest.raises(MemoryError, match=r"37\.3 GiB.*About 16,384 rows would fit; single and ward"):
        gpuclust.sweep(X, ["kmeans", "average"])
    with pytest.raises(MemoryError, match="complete linkage"):
        gpuclust.linkage(X, "complete")
    with pytest.raises(MemoryError, match=r"5,000 neighbou?rs for each of 100,000 rows"):
        gpuclust.sweep(X, "hdbscan", metric="cosine", min_cluster_size=5000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gpuclust.linkage([0, 1], "median"), "method must be one of"),
        (lambda: gpuclust.linkage([1, 2], "ward", metric="cosine"), "euclidean metric alone"),
        (lambda: gpuclust.linkage([[0, 1]]), "at least 2"),
        (lambda: gpuclust.sweep([0, 1, 2], "ward", height=-1), "height must be a finite number"),
        (lambda: gpuclust.sweep([0, 1, 2], "ward", eps=1), "ward takes k, height"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_condensed_distances_are_not_taken_for_a_feature():
    distances = pdist(X := make("blobs", 20, 2, 2)[0])
    with pytest.raises(ValueError, match="condensed distances of 20 rows, or one feature of 190"):
        gpuclust.linkage(distances, "average")
    np.testing.assert_allclose(gpuclust.linkage(distances, "average", metric="precomputed"), hierarchy.average(X))
    assert [len(gpuclust.linkage(each)) for each in (distances[:, None], -distances, distances[1:])] == [189, 189, 188]


@pytest.mark.parametrize("cached_row_count", [2, 5, 64])
@pytest.mark.parametrize("method", LINKAGES[1:])
def test_evicted_rows_are_written_back(monkeypatch, method, cached_row_count):
    monkeypatch.setattr(all_pairs, "AS_SCIPY_ROWS", 0)
    monkeypatch.setattr(condensed_linkage, "CACHED_ROW_COUNT", cached_row_count)
    X = make("noise", 400, 5, 2)[0]
    np.testing.assert_allclose(gpuclust.linkage(X, method), hierarchy.linkage(X, method), rtol=1e-9)
