"""The definitions, written plainly on a full float64 matrix of distances."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev"]
DTYPES = [np.float32, np.float64]
INTERS = ["single", "complete", "average", "centroid", "average_centroid"]
INTRAS = ["diameter", "average", "centroid"]


def tolerance(dtype):
    return 1e-5 if np.dtype(dtype) in (np.float32, np.float16) else 1e-9


def assert_close(found, expected, dtype, absolute=False):
    """Within the precision promise. NaN never passes."""
    limit = tolerance(dtype)
    np.testing.assert_allclose(found, expected, rtol=0 if absolute else limit, atol=limit * absolute, equal_nan=False)


def distances(X, Y, metric="euclidean"):
    X, Y = (np.asarray(each, np.float64).reshape(len(each), -1) for each in (X, Y))
    if metric == "cosine":
        X, Y = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (X, Y))
        return cdist(X, Y, "sqeuclidean") / 2
    return cdist(X, Y, "cityblock" if metric == "manhattan" else metric)


class Widths(NamedTuple):
    values: np.ndarray
    a: np.ndarray
    b: np.ndarray
    means: np.ndarray
    """Rows by clusters, with inf for a row's own."""


def silhouette(X, labels, metric="euclidean"):
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = distances(X, X, metric) @ np.eye(len(sizes))[codes]
    own = np.arange(len(codes)), codes
    a = sums[own] / np.maximum(sizes[codes] - 1, 1)
    means = sums / sizes
    means[own] = np.inf
    b = means.min(axis=1)
    scale = np.maximum(a, b)
    return Widths(np.divide(b - a, scale, out=np.zeros_like(a), where=(sizes[codes] > 1) & (scale > 0)), a, b, means)


def dunn_parts(X, labels, metric="euclidean"):
    """For each ``inter``, a value for each pair of labels; and for each ``intra``, one for each label."""
    X = np.asarray(X, np.float64).reshape(len(X), -1)
    members = {label: X[labels == label] for label in np.unique(labels).tolist()}

    def near(*clusters):
        """The clusters and their centroids, about an origin among them, so that the centroids keep their digits."""
        if metric == "cosine":
            moved = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in clusters]
        else:
            moved = [rows - clusters[0][0] for rows in clusters]
        return *moved, *(rows.mean(axis=0)[None] for rows in moved)

    inter, intra = {name: {} for name in INTERS}, {name: {} for name in INTRAS}
    for pair in combinations(members, 2):
        A, B, centre_a, centre_b = near(*(members[label] for label in pair))
        between = distances(members[pair[0]], members[pair[1]], metric)
        crossed = np.concatenate([distances(A, centre_b, metric), distances(B, centre_a, metric)])
        found = (
            between.min(),
            between.max(),
            between.mean(),
            distances(centre_a, centre_b, metric)[0, 0],
            crossed.mean(),
        )
        for name, value in zip(INTERS, found, strict=True):
            inter[name][pair] = value
    for label, rows in members.items():
        within = distances(rows, rows, metric)
        found = (
            within.max(),
            within.sum() / max(1, len(rows) * (len(rows) - 1)),
            2 * distances(*near(rows), metric).mean(),
        )
        for name, value in zip(INTRAS, found, strict=True):
            intra[name][label] = value
    return inter, intra


def dunn_table(X, labels, metric="euclidean"):
    inter, intra = dunn_parts(X, labels, metric)
    return np.array([[min(inter[i].values()) / max(intra[j].values()) for j in INTRAS] for i in INTERS])


def centroid_indices(X, labels):
    """Inertia, Calinski-Harabasz and Davies-Bouldin, in extended precision where the machine has it."""
    X = np.asarray(X, np.longdouble).reshape(len(X), -1)
    members = [X[labels == label] - X[0] for label in np.unique(labels)]
    centres = np.array([rows.mean(axis=0) for rows in members])
    squares = [((rows - centre) ** 2).sum(axis=1) for rows, centre in zip(members, centres, strict=True)]
    n, k, within = len(X), len(members), sum(each.sum() for each in squares)
    between = np.array(list(map(len, members))) @ ((centres - (X - X[0]).mean(axis=0)) ** 2).sum(axis=1)
    radii = np.array([np.sqrt(each).mean() for each in squares])
    gaps = np.sqrt(((centres[:, None] - centres) ** 2).sum(axis=2)) + np.diag(np.full(k, np.inf))
    worst = ((radii[:, None] + radii) / gaps).max(axis=1)
    return np.array([within, between / (k - 1) / (within / (n - k)), worst.mean()], float)


def kruskal(weights, ties=lambda i, j: []):
    """The edges of the minimum spanning tree, in the order of weight, then ``ties``, then position."""
    i, j = np.triu_indices(len(weights), 1)
    parts, edges = np.arange(len(weights)), []
    for edge in np.lexsort([j, i, *ties(i, j)[::-1], weights[i, j]]):
        if parts[i[edge]] != parts[j[edge]]:
            parts[parts == parts[i[edge]]] = parts[j[edge]]
            edges.append((i[edge], j[edge]))
    return np.array(edges).T


def _dbcv_cluster(rows, metric):
    rows = rows[np.lexsort(rows.T[::-1])]
    within, d = distances(rows, rows, metric), rows.shape[1]
    cores = np.zeros(len(rows))
    for row, line in enumerate(within):
        if len(line := line[line > 0]):
            cores[row] = line.min() * (math.fsum((line.min() / line) ** d) / (len(rows) - 1)) ** (-1 / d)
    reach = np.maximum(within, np.maximum.outer(cores, cores))
    i, j = kruskal(reach, lambda i, j: [np.minimum(cores[i], cores[j]), within[i, j]])
    is_internal = np.bincount([*i, *j]) > 1
    inner = reach[i, j][is_internal[i] & is_internal[j]]
    return rows[is_internal], cores[is_internal], (inner if len(inner) else reach[i, j]).max()


def dbcv(X, labels, metric="euclidean"):
    """The score, and for each cluster of 3 rows or more its validity, sparseness and separation. Noise is -1."""
    X = np.asarray(X, np.float64).reshape(len(X), -1)
    large = [label for label in np.unique(labels).tolist() if label != -1 and (labels == label).sum() >= 3]
    trees, table = {label: _dbcv_cluster(X[labels == label], metric) for label in large}, {}
    for label, (rows, cores, sparseness) in trees.items():
        separation = min(
            np.maximum(distances(rows, others, metric), np.maximum.outer(cores, their_cores)).min()
            for other, (others, their_cores, _) in trees.items()
            if other != label
        )
        table[label] = (separation - sparseness) / (max(separation, sparseness) or 1), sparseness, separation
    return sum(table[label][0] * (labels == label).mean() for label in large), table
