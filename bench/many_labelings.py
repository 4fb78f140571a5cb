"""CPU jobs on sweeps and their parts, and their targets. All are in float32."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from statistics import geometric_mean

import numpy as np
from scipy.cluster import hierarchy
from sklearn import metrics
from sklearn.cluster import KMeans

import gpuclust
from bench import data
from bench.data import KINDS, KS, WIDTHS
from bench.memory import peak_memory
from bench.peers import SKLEARN
from bench.table import Cell, Row, Target, cells_of

SWEPT = range(2, 65)
# scikit-learn's whole loops would take hours. Their steps cost about the same, so it runs this many, evenly spread.
TIMED_STEPS = 3


def timed_steps(steps: int) -> tuple[list[int], Row]:
    places = [(2 * third + 1) * steps // (2 * TIMED_STEPS) for third in range(TIMED_STEPS)]
    return places, {"labelings": steps, "peer_share": TIMED_STEPS / steps}


def _tables(n: int) -> Iterator[tuple[Row, np.ndarray]]:
    for d, kind in product(WIDTHS, KINDS):
        yield {"data": kind, "n": n, "d": d}, data.points(kind, n, d).astype(np.float32)


def _given(cell: Row, X: np.ndarray, labelings: Sequence[np.ndarray]) -> Cell:
    places, share = timed_steps(len(labelings))
    return (
        cell | share,
        lambda: gpuclust.evaluate(X, labelings, indices="silhouette").table["silhouette"].to_numpy()[places],
        {SKLEARN: lambda: [metrics.silhouette_score(X, labelings[place]) for place in places]},
    )


def given_labelings(n: int) -> Iterator[Cell]:
    for cell, X in _tables(n):
        yield _given(cell, X, [data.kmeans_labels(cell["data"], n, cell["d"], k) for k in SWEPT])


def nested_cuts(n: int) -> Iterator[Cell]:
    """The tree is Ward's over the centroids of 200 k-means clusters, since one over all rows would take long."""
    for cell, X in _tables(n):
        leaves = KMeans(200, n_init=1, max_iter=10, random_state=0).fit(X)
        cuts = hierarchy.cut_tree(hierarchy.ward(leaves.cluster_centers_), range(2, 101))
        yield _given(cell, X, list(cuts[leaves.labels_].T))


def default_sweep(n: int) -> Iterator[Cell]:
    places, share = timed_steps(len(SWEPT))

    def ours(X: np.ndarray) -> np.ndarray:
        return gpuclust.sweep(X, k=SWEPT).table["silhouette"].to_numpy()[places]

    def loop(X: np.ndarray) -> list[float]:
        return [metrics.silhouette_score(X, KMeans(SWEPT[place], random_state=0).fit_predict(X)) for place in places]

    for cell, X in _tables(n):
        yield cell | share | {"agreement": 0.05}, partial(ours, X), {SKLEARN: partial(loop, X)}


def one_kmeans(n: int) -> Iterator[Cell]:
    def ours(X: np.ndarray, k: int) -> float:
        return gpuclust.sweep(X, k=k, n_init=1, indices="inertia").candidates[0].scores["inertia"]

    def theirs(X: np.ndarray, k: int) -> float:
        return KMeans(k, n_init=1, random_state=0).fit(X).inertia_

    for (cell, X), k in product(_tables(n), KS):
        yield cell | {"k": k, "agreement": 0.3}, partial(ours, X, k), {SKLEARN: partial(theirs, X, k)}


def centroid_indices(n: int) -> Iterator[Cell]:
    for d, k in product(WIDTHS, KS):
        cell, X, labels = data.labelled("clustered", n * 50 // 3, d, k, "float32")
        for index in "calinski_harabasz", "davies_bouldin":
            ours, theirs = (partial(getattr(each, f"{index}_score"), X, labels) for each in (gpuclust, metrics))
            yield cell | {"index": index}, ours, {SKLEARN: theirs}


def sweep_memory(n: int) -> Iterator[Row]:
    sweeps = (n * 100 // 3, 32, {"tolerance": 0.005, "n_init": 1}), (n * 2 // 3, n // 60, {})
    for (rows, largest_k, options), kind in product(sweeps, KINDS):
        sweep = partial(gpuclust.sweep, k=range(2, largest_k + 1), backend="numpy", **options)
        cell = {"data": kind, "n": rows, "d": 32, "k": f"2..{largest_k}"} | options
        yield cell | peak_memory(sweep, data.points(kind, rows, 32).astype(np.float32))


RACES = [given_labelings, nested_cuts, default_sweep, one_kmeans, centroid_indices]
PEAKS = [sweep_memory]
TARGETS = [
    Target("silhouettes of 63 k-means labelings", cells_of("given_labelings"), 50, geometric_mean),
    Target("silhouettes of 99 nested cuts", cells_of("nested_cuts"), 200, geometric_mean),
    Target("default sweep", cells_of("default_sweep"), 15, geometric_mean),
    Target("one k-means run", cells_of("one_kmeans"), 0.667, geometric_mean),
    Target("Calinski-Harabasz", cells_of("centroid_indices", index="calinski_harabasz"), 2, geometric_mean),
    Target("Davies-Bouldin", cells_of("centroid_indices", index="davies_bouldin"), 2, geometric_mean),
]
