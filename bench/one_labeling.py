"""CPU jobs on one labeling, and their targets."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import geometric_mean

import numpy as np
from sklearn import metrics

import gpuclust
from bench import data, peers
from bench.data import KS, WIDTHS
from bench.memory import peak_memory
from bench.peers import SKLEARN
from bench.table import Call, Cell, Row, Target, cells_of
from bench.timing import best_time

DTYPES = ("float32", "float64")


def _silhouettes(X: np.ndarray, labels: np.ndarray, metric: str = "euclidean") -> tuple[Call, dict[str, Call]]:
    # Its Euclidean distances are faster on BLAS's threads, and the others on its own.
    n_jobs = None if metric == "euclidean" else -1
    theirs = partial(metrics.silhouette_samples, X, labels, metric=metric, n_jobs=n_jobs)
    return partial(gpuclust.silhouette_samples, X, labels, metric=metric), {SKLEARN: theirs}


def _fastest_rival(X: np.ndarray, labels: np.ndarray) -> dict[str, Call]:
    """Some take minutes, so the rivals first race on a sixth of the rows, twice, since they compile on first use."""
    rivals, some = peers.installed_rivals(), slice(None, None, 6)
    if X.dtype == np.float64 and X.shape[1] > 32:
        # There scib-metrics slows out of all proportion to its trial, to over ten minutes on 30,000 rows.
        rivals.pop("scib-metrics", None)
    few = np.ascontiguousarray(X[some]), np.unique(labels[some], return_inverse=True)[1]

    def trial(name: str) -> float:
        return min(best_time(partial(rivals[name], *few), 0)[0] for _ in range(2))

    return {name: partial(rivals[name], X, labels) for name in sorted(rivals, key=trial)[:1]}


def euclidean(n: int) -> Iterator[Cell]:
    for dtype, d, kind, k in product(DTYPES, WIDTHS, data.KINDS, KS):
        cell, X, labels = data.labelled(kind, n, d, k, dtype)
        ours, theirs = _silhouettes(X, labels)
        yield cell, ours, theirs | _fastest_rival(X, labels)


def random_labels(n: int) -> Iterator[Cell]:
    for dtype, d, k in product(DTYPES, WIDTHS, (10, n // 2)):
        X = data.points("structureless", n, d).astype(dtype)
        yield {"n": n, "d": d, "k": k, "dtype": dtype}, *_silhouettes(X, data.random_labels(n, k))


def other_metrics(n: int) -> Iterator[Cell]:
    for metric, kind, k in product(("cosine", "sqeuclidean", "manhattan", "chebyshev"), data.KINDS, KS):
        cell, X, labels = data.labelled(kind, n, 32, k, "float32")
        yield cell | {"metric": metric}, *_silhouettes(X, labels, metric)


def dunn(n: int) -> Iterator[Cell]:
    for d, kind, k in product(WIDTHS, data.KINDS, KS) if peers.check_installed("genieclust") else ():
        cell, X, labels = data.labelled(kind, n, d, k, "float64")
        yield cell, partial(gpuclust.dunn_score, X, labels), {"genieclust": partial(peers.genieclust_dunn, X, labels)}


def pairwise(n: int) -> Iterator[Cell]:
    n = n * 4 // 15
    for dtype, d, kind in product(DTYPES, WIDTHS, data.KINDS):
        X = data.points(kind, n, d).astype(dtype)
        cell = {"data": kind, "n": n, "d": d, "dtype": dtype}
        yield cell, partial(gpuclust.pairwise_distances, X), {SKLEARN: partial(metrics.pairwise_distances, X)}


def memory(n: int) -> Iterator[Row]:
    score = partial(gpuclust.silhouette_score, backend="numpy")
    for kind, dtype in product(data.KINDS, DTYPES):
        cell, X, labels = data.labelled(kind, 10 * n, 32, 100, dtype)
        yield cell | peak_memory(score, X, labels)
    for dtype in DTYPES:
        cell = {"data": "random labels", "n": n * 7 // 6, "d": 32, "k": n // 2, "dtype": dtype}
        X = data.points("structureless", n * 7 // 6, 32).astype(dtype)
        yield cell | peak_memory(score, X, data.random_labels(len(X), n // 2))


RACES = [euclidean, random_labels, other_metrics, dunn, pairwise]
PEAKS = [memory]
TARGETS = [
    Target("Euclidean silhouette, float32", cells_of("euclidean", peer=SKLEARN, dtype="float32"), 35, geometric_mean),
    Target("Euclidean silhouette, float64", cells_of("euclidean", peer=SKLEARN, dtype="float64"), 14, geometric_mean),
    Target("Euclidean silhouette", cells_of("euclidean", peer=SKLEARN), 3),
    Target("the same, against the fastest rival", lambda row: row["job"] == "euclidean" and row["peer"] != SKLEARN, 2),
    Target("random labels", cells_of("random_labels"), 2),
    Target("cosine", cells_of("other_metrics", metric="cosine"), 200),
    Target("sqeuclidean", cells_of("other_metrics", metric="sqeuclidean"), 200),
    Target("manhattan", cells_of("other_metrics", metric="manhattan"), 20),
    Target("chebyshev", cells_of("other_metrics", metric="chebyshev"), 2),
    Target("classic Dunn, against genieclust", cells_of("dunn"), 30, geometric_mean),
    Target("pairwise distances", cells_of("pairwise"), 2),
]
