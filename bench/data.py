"""The data sets and labelings that are timed."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfTransformer

KINDS = ("clustered", "structureless")
WIDTHS, KS = (2, 32, 384), (3, 10, 100)
# k-means is fitted on this many rows at most, and then labels all of them.
FITTED_ROWS = 30_000


@lru_cache(maxsize=6)
def points(kind: str, n: int, d: int) -> np.ndarray:
    """Twenty Gaussian blobs, a number that no timed k matches, or one Gaussian."""
    if kind == "clustered":
        return make_blobs(n, d, centers=20, random_state=0)[0]
    return np.random.default_rng(0).normal(size=(n, d))


@cache
def kmeans_labels(kind: str, n: int, d: int, k: int) -> np.ndarray:
    X = points(kind, n, d).astype(np.float32)
    return KMeans(k, n_init=1, max_iter=30, random_state=0).fit(X[:FITTED_ROWS]).predict(X)


def random_labels(n: int, k: int) -> np.ndarray:
    return np.random.default_rng(1).integers(k, size=n)


def labelled(kind: str, n: int, d: int, k: int, dtype: str) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """What names the cell, its points, and their k-means labels."""
    cell = {"data": kind, "n": n, "d": d, "k": k, "dtype": dtype}
    return cell, points(kind, n, d).astype(dtype), kmeans_labels(kind, n, d, k)


def tf_idf(n: int, words: int) -> tuple[Any, np.ndarray]:
    """Texts of 120 words by Zipf's law, and their 20 topics. A third of each text is in its topic's own order."""
    rng = np.random.default_rng(0)
    topics, chances = rng.integers(20, size=n), 1 / np.arange(1, words + 1)
    used = rng.choice(words, (n, 120), p=chances / chances.sum()).astype(np.int32)
    used[:, :40] = (used[:, :40] + (1 + topics[:, None]) * (words // 21)) % words
    counts = csr_array((np.ones(used.size), used.ravel(), np.arange(0, used.size + 1, 120, dtype=np.int32)), (n, words))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), topics
