"""Seeded data sets, each hard in its own way."""

from pathlib import Path

import numpy as np
import pandas

from gpuclust.engine.clusters import Clusters
from gpuclust.inputs.labels import read_labeling
from gpuclust.inputs.metrics import METRICS
from gpuclust.inputs.prepare import prepare
from gpuclust.inputs.tables import read_table

A, A_LABELS = np.array([[0.0], [1.0], [10.0], [11.0]]), np.array([0, 0, 1, 1])
KINDS = ["blobs", "noise", "random_labels", "heavy_tails", "repeats", "far_apart", "nested", "flat", "unbalanced"]


def kinds_for(metric):
    """The oracle cannot resolve the tiny angles within clusters that are far apart."""
    return [kind for kind in KINDS if (metric, kind) != ("cosine", "far_apart")]


def make(kind, n, d, k, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % k)
    X, centres = rng.normal(size=(n, d)), rng.normal(size=(k, d))
    if kind == "blobs":
        X += 3 * centres[labels]
    elif kind == "far_apart":
        # Pairs of narrow clusters, far from the origin and from each other.
        far = 1e6 if dtype == np.float64 else 1e1
        X = 1e-3 * (X + 2 * centres[labels]) + np.where(labels % 4 < 2, far, -far)[:, None]
    elif kind == "nested":
        # A tight cluster inside each wide one, around one of the wide one's rows.
        for tight in range(1, k, 2):
            X[labels == tight] = X[labels == tight - 1][0] + 1e-3 * X[labels == tight]
    elif kind == "unbalanced":
        labels = np.concatenate([np.arange(k), rng.choice(k, n - k, p=np.diff(np.linspace(0, 1, k + 1) ** 12))])
        X += 2 * centres[labels]
    elif kind != "random_labels":
        if kind == "heavy_tails":
            X /= np.abs(rng.normal(size=(n, 1))) ** 1.5
        elif kind == "repeats":
            # Mostly copies of a few rows, some of them slightly moved.
            X[k:] = X[rng.geometric(1 / k, n - k) % n] + 1e-3 * X[k:] * (rng.random((n - k, 1)) < 0.2)
        elif kind == "flat":
            # Rows of nearly one value, like plain image patches: rounding errors line up and do not cancel.
            X = rng.normal(size=(n, 1)) + 0.3 * (np.arange(d) == 0) * X
        labels = np.argmin(((X[:, None] - X[:k]) ** 2).sum(axis=2), axis=1)
        labels[:k] = np.arange(k)
    return X.astype(dtype), labels


def clusters_of(backend, X, labels, metric="euclidean"):
    """The engine's view of the data, and the rows in its order."""
    partition = read_labeling(labels, None).partition()
    (points,) = prepare(backend, [read_table(X)], METRICS[metric], partition.order)
    return Clusters(backend, points, partition.offsets), partition.order


def example(name):
    """A worked example's rows, and its true groups if it has any."""
    table = pandas.read_csv(Path(__file__).parents[1] / "data" / f"{name}.csv")
    return table.drop(columns="label", errors="ignore").to_numpy(), np.asarray(table.get("label"))


def lattice(n, d, side, step=1.0, seed=0):
    """Rows on a grid: full of ties, and of copies if it is small."""
    return step * np.random.default_rng(seed).integers(side, size=(n, d))
