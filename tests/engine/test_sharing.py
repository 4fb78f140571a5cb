"""Each way of sharing work between labelings, forced, against the oracle; and when the engine chooses them."""

import numpy as np
import pytest
from support import oracle
from support.samples import KINDS, make

import gpuclust
from gpuclust.engine import extreme_pairs, shared_links
from gpuclust.engine.cell_extremes import CellExtremes
from gpuclust.engine.cells import refinements
from gpuclust.engine.clusters import Scored
from gpuclust.engine.extreme_pairs import ExtremePairs
from gpuclust.engine.mean_distances import by_dense_rows
from gpuclust.engine.pruning import Bounds, by_pruning
from gpuclust.engine.sharing import teams
from gpuclust.indices.dataset import Dataset
from gpuclust.indices.silhouette import team_sums, team_totals
from gpuclust.inputs.labels import read_labeling
from gpuclust.inputs.metrics import METRICS
from gpuclust.inputs.tables import read_table
from gpuclust.runtime.workspace import to_host


def variations(labels, nested):
    """Some with noise, and one with a cluster of one row."""
    rng = np.random.default_rng(0)
    many = [labels, labels % 2, np.where(labels == 1, -1, labels), np.where(np.arange(len(labels)) == 3, 99, labels)]
    return many if nested else [*many, rng.integers(-1, 40, len(labels))]


def prepared(backend, X, many, metric):
    dataset = Dataset(backend, read_table(X), METRICS[metric])
    labelings = [read_labeling(each, -1) for each in many]
    return dataset.points(dataset.metric), labelings, list(refinements(labelings, len(X)))[-1][1]


@pytest.mark.parametrize("working_memory", [0.02, 256])
@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_one_pass_gives_every_silhouette(target, kind, nested, working_memory):
    for metric, d, dtype in ("euclidean", 2, np.float32), ("euclidean", 20, np.float64), ("chebyshev", 5, np.float32):
        X, labels = make(kind, 130, d, 5, dtype)
        many = variations(labels, nested)
        with gpuclust.config_context(working_memory=working_memory), target.backend() as backend:
            points, labelings, cells = prepared(backend, X, many, metric)
            totals = team_totals(backend, team_sums(backend, points, labelings, np.argsort(cells)))
        expected = [oracle.silhouette(X[each >= 0], each[each >= 0], metric).values.sum() for each in many]
        oracle.assert_close(np.divide(totals, len(X)), np.divide(expected, len(X)), dtype, absolute=True)


def test_long_runs_of_equal_float32_terms_keep_the_promise(target):
    with target.backend() as backend:
        values = np.tile(np.linspace(1, 2, 50, dtype=np.float32), (4096, 1))
        tally = backend.tally(*map(backend.asarray, (np.array([0, 4096]), np.arange(4096))))
        np.testing.assert_allclose(to_host(tally(backend.asarray(values)))[0], 4096.0 * values[0], rtol=3e-6)


@pytest.mark.parametrize("working_memory", [0.01, 256])
@pytest.mark.parametrize("kind", KINDS)
def test_routes_for_some_rows(target, kind, working_memory):
    X, labels = make(kind, 150, 4, 6)
    partition, rows = read_labeling(labels, None).partition(), np.arange(1, 150, 4)
    expected = oracle.silhouette(X[partition.order], labels[partition.order])
    with gpuclust.config_context(working_memory=working_memory), target.backend() as backend:
        clusters = Dataset(backend, read_table(X)).clusters(partition, METRICS["euclidean"])
        scored = Scored(clusters, rows)
        for result in by_dense_rows(clusters, scored), by_pruning(Bounds(clusters, None, scored)):
            own_sum, b, neighbor = (to_host(each) for each in result)
            others = partition.sizes[labels[partition.order[rows]]] - 1
            oracle.assert_close(clusters.source.restore(own_sum), expected.a[rows] * others, np.float64)
            oracle.assert_close(clusters.source.restore(b), expected.b[rows], np.float64)
            oracle.assert_close(expected.means[rows, neighbor], expected.b[rows], np.float64)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "sqeuclidean"])
@pytest.mark.parametrize("kind", KINDS)
def test_shared_closest_pairs_and_diameters(target, monkeypatch, kind, metric):
    X, labels = make(kind, 110, 6, 5, np.float32)
    many, found = variations(labels, nested=True), 0
    for working_memory, listed in (0.03, 100), (256, 30), (256, 10_000):
        monkeypatch.setattr(extreme_pairs, "LISTED_PAIRS", listed)
        with gpuclust.config_context(working_memory=working_memory), target.backend() as backend:
            points, labelings, cells = prepared(backend, X, many, metric)
            sources = CellExtremes(backend, points, cells), ExtremePairs(backend, points)
            for each, labeling in zip(many, labelings, strict=True):
                inter, intra = oracle.dunn_parts(X[each >= 0], each[each >= 0], metric)
                for greatest, expected in (
                    (False, min(inter["single"].values())),
                    (True, max(intra["diameter"].values())),
                ):
                    by_cells, by_list = (source.link(labeling, greatest) for source in sources)
                    assert by_list is not None or listed < 10_000
                    for link in filter(None, (by_cells, by_list)):
                        oracle.assert_close(points.restore(link.distance), expected, np.float32)
                        assert (link.first == link.second) == greatest
                        found += 1
    assert found >= 32


def test_few_clusters_share_a_pass_and_many_are_pruned():
    X, labels = make("blobs", 20_000, 2, 40, np.float32)
    many = [labels % k for k in range(2, 10)]
    many += [c.labels for c in gpuclust.sweep(X, k=range(150, 160), n_init=1, indices="inertia")]
    with gpuclust.backends.choice.NumpyBackend() as backend:
        (team,) = teams(backend, *prepared(backend, X, many, "euclidean")[:2])
    assert team == list(range(8))


@pytest.mark.parametrize(("nested", "source"), [(True, "CellExtremes"), (False, "ExtremePairs")])
def test_dunn_shares_where_bounds_fail(monkeypatch, nested, source):
    built, real = [], getattr(shared_links, source)
    monkeypatch.setattr(shared_links, source, lambda *given: built.append(source) or real(*given))
    X, labels = make("random_labels", 3000, 64, 20, np.float32)
    many = [labels % k if nested else np.random.default_rng(k).integers(k, size=len(X)) for k in range(2, 20)]
    table = gpuclust.evaluate(X, many).table
    assert built == [source]
    for index, function in ("dunn", gpuclust.dunn_score), ("silhouette", gpuclust.silhouette_score):
        expected = [function(X, each) for each in many]
        oracle.assert_close(table[index], expected, np.float32, absolute=index == "silhouette")
