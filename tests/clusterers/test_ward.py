"""Ward's method by rounds of merges. Small tables would go to SciPy, and here do not."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform
from support.samples import KINDS, lattice, make

import gpuclust
from gpuclust.backends.cpu import cheapest_merges
from gpuclust.clusterers import linkage, ward_chains

TIED = {
    "grid": np.mgrid[:12, :12].reshape(2, -1).T,
    "line": np.arange(100)[:, None],
    "simplex": np.eye(40),
    "copies": lattice(200, 3, 4),
    "one_row": np.ones((5, 2)),
}


@pytest.fixture(autouse=True, params=["whole", "windows"])
def by_rounds(request, monkeypatch):
    monkeypatch.setattr(linkage, "AS_SCIPY_ROWS", 0)
    monkeypatch.setattr(linkage, "WIDE_ROWS_PER_FEATURE", 0)
    monkeypatch.setattr(linkage, "all_pairs_tree", None)
    if request.param == "windows":
        for name, value in {"TILE_ENTRIES": 256, "BLOCK_ROWS": 8, "NEAR_COLUMNS": 2, "THREADED_TERMS": 0}.items():
            monkeypatch.setattr(cheapest_merges, name, value)


def assert_each_merge_is_a_cheapest(X, tree):
    members = {row: [row] for row in range(len(X))}
    for node, (one, other, height, size) in enumerate(tree, len(X)):
        centroids, shares = (np.array([f(X[rows]) for rows in members.values()]) for f in (lambda x: x.mean(0), len))
        heights = cdist(centroids, centroids) * np.sqrt(2 / (1 / shares[:, None] + 1 / shares))
        np.fill_diagonal(heights, np.inf)
        pair = list(members).index(one), list(members).index(other)
        assert [heights[pair], heights.min()] == pytest.approx([height] * 2, abs=1e-9)
        members[node] = members.pop(one) + members.pop(other)
        assert len(members[node]) == size


@pytest.mark.parametrize("d", [1, 2, 20])
@pytest.mark.parametrize("kind", KINDS)
def test_the_heights_are_scipys(kind, d):
    X = make(kind, 200, d, 5)[0]
    np.testing.assert_allclose(gpuclust.linkage(X, "ward")[:, 2], hierarchy.ward(X)[:, 2], rtol=1e-9)


@pytest.mark.parametrize("outlier", [1e6, 1e30, 1e80])
def test_one_far_row_blurs_nothing(outlier):
    X = np.vstack([make("blobs", 150, 3, 4)[0], [[outlier] * 3]])
    np.testing.assert_allclose(gpuclust.linkage(X, "ward"), hierarchy.ward(X), rtol=1e-9)


@pytest.mark.parametrize("scale", 2.0 ** np.arange(0, 8, 1.5))
def test_heavy_clusters_do_not_overflow_the_bounds(scale):
    X = np.array([[0.0], [1], [3], [7]]).repeat(20_000, axis=0) + 128 / scale
    heights = hierarchy.ward([[0], [1], [3], [7]])[:, 2] * 20_000**0.5
    np.testing.assert_allclose(gpuclust.linkage(X, "ward")[-3:, 2], heights, rtol=1e-9)


@pytest.mark.parametrize("name", TIED)
def test_ties_give_a_valid_tree_whatever_the_order_of_the_rows(name):
    X = TIED[name].astype(float)
    assert_each_merge_is_a_cheapest(X, tree := gpuclust.linkage(X, "ward"))
    order = np.random.default_rng(0).permutation(len(X))
    shuffled = hierarchy.cophenet(gpuclust.linkage(X[order], "ward"))
    square = squareform(hierarchy.cophenet(tree))
    np.testing.assert_array_equal(squareform(shuffled), square[np.ix_(order, order)])


def test_a_far_cluster_is_not_measured_pair_by_pair(monkeypatch):
    pairs, real = [], cheapest_merges.Centres.costs
    monkeypatch.setattr(cheapest_merges.Centres, "costs", lambda *given: pairs.append(len(given[1])) or real(*given))
    X = make("noise", 400, 6, 2)[0]
    X[:, 3] = 1.7e12 * (np.arange(400) % 2)
    np.testing.assert_allclose(gpuclust.linkage(X, "ward"), hierarchy.ward(X), rtol=1e-9)
    assert sum(pairs) < 50 * len(X)


def test_a_partner_that_all_want_does_not_make_all_search_again(monkeypatch):
    searched, real = [], cheapest_merges.Centres.cheapest
    monkeypatch.setattr(cheapest_merges.Centres, "cheapest", lambda *given: searched.extend(given[1]) or real(*given))
    X = np.diag(np.linspace(1, 2, 300))
    np.testing.assert_allclose(gpuclust.linkage(X, "ward"), hierarchy.ward(X), rtol=1e-9)
    assert len(searched) < 50 * len(X)


def make_chain(name, row_count):
    steps = np.arange(1.0, row_count + 1)
    angles = steps * 20 / row_count
    return {
        "squares": steps[:, None] ** 2,
        "roots": np.sqrt(steps)[:, None],
        "two sides": ((steps - 0.37 * row_count - 0.3) ** 3)[:, None],
        "spiral": angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]),
        "random growth": np.sort(np.random.default_rng(0).lognormal(0, 4, row_count)).cumsum()[:, None],
    }[name]


@pytest.mark.parametrize("name", ["squares", "roots", "two sides", "spiral", "random growth"])
def test_a_chain_of_growing_gaps_takes_few_rounds(monkeypatch, name):
    rounds, merge = [], cheapest_merges.Centres.merge
    monkeypatch.setattr(cheapest_merges.Centres, "merge", lambda *arguments: rounds.append(merge(*arguments)))
    X = make_chain(name, 1500)
    np.testing.assert_allclose(gpuclust.linkage(X, "ward"), hierarchy.ward(X), rtol=1e-9)
    assert len(rounds) < len(X) / 10


@pytest.mark.parametrize("kind", KINDS)
def test_wrong_guesses_of_chains_are_rejected(monkeypatch, kind):
    monkeypatch.setattr(ward_chains, "SLOW_ROUND_FRACTION", 1)
    X = make(kind, 400, 2, 5)[0]
    np.testing.assert_allclose(gpuclust.linkage(X, "ward")[:, 2], hierarchy.ward(X)[:, 2], rtol=1e-9)
