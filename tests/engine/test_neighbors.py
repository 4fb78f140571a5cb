"""Neighbours and spanning trees against the full matrix, with leaves small enough that most are skipped."""

import numpy as np
import pytest
from support import oracle
from support.samples import KINDS, lattice, make

import gpuclust
from gpuclust.backends.graph import lengths_in_order
from gpuclust.engine import neighbors, space
from gpuclust.engine.distinct import distinct_rows
from gpuclust.engine.neighborhood import Neighborhood
from gpuclust.inputs.forms import Form
from gpuclust.inputs.metrics import METRICS
from gpuclust.inputs.prepare import prepare
from gpuclust.inputs.tables import read_table
from gpuclust.runtime.workspace import to_host


@pytest.fixture(autouse=True)
def small_leaves(monkeypatch):
    monkeypatch.setattr(space, "LEAF_ROWS", (8, 8))


def check(target, X, metric="euclidean", ks=(12, 3, 0)):
    distances = oracle.distances(X, X, metric)
    with target.backend() as backend:
        found = Neighborhood(backend, *prepare(backend, [read_table(X)], METRICS[metric]))
        for k in ks:
            cores = np.sort(distances, axis=1)[:, k]
            np.testing.assert_allclose(found.space.restore(found.cores(k))[found.space.of_rows], cores, rtol=1e-9)
            rows = found.space.firsts
            reach = np.maximum(distances, np.maximum.outer(cores, cores))[np.ix_(rows, rows)]
            tree = found.tree(k)
            weights = found.space.restore(tree.weights)
            np.testing.assert_allclose(weights, reach[tree.rows, tree.columns], rtol=1e-9)
            np.testing.assert_allclose(np.sort(weights), reach[*oracle.kruskal(reach)], rtol=1e-9)


@pytest.mark.parametrize("d", [2, 19])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_data(target, kind, d):
    check(target, make(kind, 200, d, 6)[0])


@pytest.mark.parametrize("d", [1, 3, 9])
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_each_metric(target, metric, d):
    check(target, make("blobs", 150, d, 5, np.float32)[0] * ([3, 1, 1] * 3)[:d], metric)


@pytest.mark.parametrize(("d", "side"), [(2, 4), (2, 20), (7, 2), (7, 3)])
def test_ties_and_copies(target, d, side):
    check(target, lattice(200, d, side, 0.1))


def test_tight_clusters_that_share_a_leaf(target, monkeypatch):
    monkeypatch.setattr(space, "LEAF_ROWS", (512, 512))
    check(target, make("far_apart", 300, 12, 4)[0])


def test_a_tiny_memory_budget(target):
    with gpuclust.config_context(working_memory=0.01, threads=3):
        check(target, make("blobs", 150, 6, 5)[0])


@pytest.mark.parametrize("scale", [1e-165, 1e160])
def test_any_scale(target, scale):
    X = make("blobs", 80, 6, 3)[0]
    np.testing.assert_allclose(gpuclust.k_distances(X * scale, 3) / scale, gpuclust.k_distances(X, 3), rtol=1e-12)


def test_a_far_outlier_leaves_the_rest_exact(target):
    X = make("blobs", 120, 6, 3)[0]
    X[7] = 1e60
    check(target, X)


def test_far_leaves_are_skipped(target, monkeypatch):
    monkeypatch.setattr(neighbors, "TREE_FEATURES", 0)
    kind, pairs = type(target.backend()), []
    search = kind.neighbors

    def counting(self, points, graph, batches, count):
        _, _, row_cuts, starts, stops, range_cuts = map(to_host, batches)
        pairs.append(np.add.reduceat(stops - starts, range_cuts[:-1]) @ np.diff(row_cuts))
        return search(self, points, graph, batches, count)

    monkeypatch.setattr(kind, "neighbors", counting)
    gpuclust.linkage(make("noise", 3000, 2, 2)[0])
    assert 0 < sum(pairs) < 0.25 * 3000**2


@pytest.mark.parametrize("pairs", [1, 2, 100])
@pytest.mark.parametrize("d", [1, 9, 300])
def test_lengths_are_added_up_in_order(pairs, d):
    differences = np.random.default_rng(0).normal(size=(pairs, d))
    expected = (differences**2).cumsum(axis=1)[:, -1]
    np.testing.assert_array_equal(lengths_in_order(differences, Form.SQUARED), expected)


@pytest.mark.parametrize("side", [1, 3, 200, 10**9])
def test_rows_are_ordered_by_home_and_coordinates(side):
    X, homes = lattice(300, 3, side) - 1, lattice(300, 1, 2, 1, seed=1)[:, 0]
    X[::2] *= np.where(X[::2] == 0, -1, 1)
    _, firsts, of_rows, counts = np.unique(np.column_stack([homes, X + 0.0]), True, True, True, axis=0)
    np.testing.assert_equal(tuple(distinct_rows(X, homes)), (firsts, counts, of_rows))
