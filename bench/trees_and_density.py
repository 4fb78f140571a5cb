"""CPU jobs on trees, DBSCAN and DBCV, and their targets. All are in float64."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import geometric_mean

import numpy as np
from scipy.cluster import hierarchy
from sklearn import metrics
from sklearn.cluster import DBSCAN
from sklearn.neighbors import NearestNeighbors

import gpuclust
from bench import data, peers
from bench.many_labelings import timed_steps
from bench.memory import peak_memory
from bench.peers import SKLEARN
from bench.table import Cell, Row, Target, cells_of
from bench.timing import best_time

WIDTHS, CUTS = (2, 32), range(2, 101)
ROUND_COUNT = 3


def _tables(n: int) -> Iterator[tuple[Row, np.ndarray]]:
    for d, kind in product(WIDTHS, data.KINDS):
        yield {"data": kind, "n": n, "d": d}, data.points(kind, n, d)


def dbscan(n: int) -> Iterator[Cell]:
    """The values of eps make 10% to 99% of the rows core rows. Larger ones would cost scikit-learn more."""

    def ours(X: np.ndarray, grid: np.ndarray) -> list[np.ndarray]:
        return [each.labels for each in gpuclust.sweep(X, "dbscan", eps=grid, indices="inertia")]

    def loop(X: np.ndarray, grid: np.ndarray) -> list[np.ndarray]:
        return [DBSCAN(eps, n_jobs=-1).fit_predict(X) for eps in grid]

    for cell, X in _tables(n):
        grid = np.geomspace(*np.quantile(gpuclust.k_distances(X, 4), [0.1, 0.99]), 20)
        yield cell | {"agreement": 0}, partial(ours, X, grid), {SKLEARN: partial(loop, X, grid)}


def k_distances(n: int) -> Iterator[Cell]:
    def theirs(X: np.ndarray) -> np.ndarray:
        return NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(X).kneighbors()[0][:, -1]

    for cell, X in _tables(n):
        yield cell, partial(gpuclust.k_distances, X, 5), {SKLEARN: partial(theirs, X)}


def _make_linkage_cell(cell: Row, X: np.ndarray, method: str) -> Cell:
    peer_calls = {"SciPy": partial(hierarchy.linkage, X, method)}
    peer_calls |= peers.make_fastcluster_peer(X, method, uses_vectors=method == "single")
    return cell, partial(gpuclust.linkage, X, method), peer_calls


def single_linkage(n: int) -> Iterator[Cell]:
    for cell, X in _tables(n):
        yield _make_linkage_cell(cell, X, "single")


def small_single_linkage(n: int) -> Iterator[Cell]:
    """Sizes on both sides of the switch from SciPy to the spanning tree."""
    for row_count in max(n // 200, 10), n // 30, n // 10:
        for cell, X in _tables(row_count):
            yield _make_linkage_cell(cell | {"rounds": ROUND_COUNT}, X, "single")


def all_pairs_linkage(n: int) -> Iterator[Cell]:
    shapes = (n // 10, 2), (n // 5, 8), (n // 3, 2), (n // 3, 32)
    for (row_count, d), kind, method in product(shapes, data.KINDS, ("complete", "average")):
        cell = {"data": kind, "n": row_count, "d": d, "method": method, "rounds": ROUND_COUNT}
        yield _make_linkage_cell(cell, data.points(kind, row_count, d), method)


def ward_linkage(n: int) -> Iterator[Cell]:
    for cell, X in _tables(n) if peers.check_installed("fastcluster") else ():
        peer_calls = peers.make_fastcluster_peer(X, "ward", uses_vectors=X.shape[1] == 2)
        yield cell, partial(gpuclust.linkage, X, "ward"), peer_calls


def ward_sweep(n: int) -> Iterator[Cell]:
    """The peer's tree is timed once and whole, and added to its scaled loop."""
    places, share = timed_steps(len(CUTS))

    def ours(X: np.ndarray) -> np.ndarray:
        return gpuclust.sweep(X, "ward", k=CUTS).table["silhouette"].to_numpy()[places]

    def loop(X: np.ndarray, tree: np.ndarray) -> list[float]:
        return [metrics.silhouette_score(X, hierarchy.fcluster(tree, CUTS[place], "maxclust")) for place in places]

    for cell, X in _tables(n):
        seconds, tree = best_time(partial(hierarchy.ward, X), 0)
        yield cell | share | {"peer_setup": round(seconds, 3)}, partial(ours, X), {SKLEARN: partial(loop, X, tree)}


def dbcv(n: int) -> Iterator[Cell]:
    """The peer breaks ties in the tree by row order, which moves its value too far for a comparison."""
    for d, kind, k in product(WIDTHS, data.KINDS, (3, 10, 100)) if peers.check_installed("hdbscan") else ():
        from hdbscan.validity import validity_index

        cell, X, labels = data.labelled(kind, n // 3, d, k, "float64")
        theirs = {"hdbscan": partial(validity_index, X, labels)}
        yield cell | {"agreement": None}, partial(gpuclust.dbcv_score, X, labels), theirs


def density_memory(n: int) -> Iterator[Row]:
    for rows, d, eps in (6 * n, 2, 0.01), (6 * n, 2, 100), (n * 100 // 3, 2, 0.01), (6 * n, 32, 100):
        sweep = partial(gpuclust.sweep, method="dbscan", eps=eps, indices="inertia", backend="numpy")
        yield {"data": "clustered", "n": rows, "d": d, "eps": eps} | peak_memory(
            sweep, data.points("clustered", rows, d)
        )


RACES = [dbscan, k_distances, single_linkage, small_single_linkage, all_pairs_linkage, ward_linkage, ward_sweep, dbcv]
PEAKS = [density_memory]
TARGETS = [
    Target("DBSCAN labels for 20 values of eps", cells_of("dbscan"), 5, geometric_mean),
    Target("k-distances", cells_of("k_distances"), 2, geometric_mean),
    Target("single linkage, against SciPy", cells_of("single_linkage", peer="SciPy"), 2, geometric_mean),
    Target("single linkage, against fastcluster", cells_of("single_linkage", peer="fastcluster"), 2, geometric_mean),
    Target("Ward linkage, against fastcluster", cells_of("ward_linkage"), 2),
    Target("Ward, k = 2..100, fitted and scored", cells_of("ward_sweep"), 15, geometric_mean),
    Target("DBCV, against hdbscan", cells_of("dbcv"), 5, geometric_mean),
]
