"""Other libraries' silhouette and Dunn index, each called in the fastest way that it offers."""

import importlib.util
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

Peer = Callable[[Any, Any], Any]
SKLEARN = "scikit-learn"


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


@cache
def print_skip_message(module: str) -> None:
    """The cache limits the message to one for each module."""
    print(f"Skipped: the measurements that need {module}, which is not installed.", flush=True)


def check_installed(module: str) -> bool:
    """Return whether the optional ``module`` is installed. If it is not, print that its measurements are skipped."""
    if not (is_available := is_installed(module)):
        print_skip_message(module)
    return is_available


def make_fastcluster_peer(X: np.ndarray, method: str, uses_vectors: bool = False) -> dict[str, Callable[[], Any]]:
    """Return fastcluster's linkage call under its name, or an empty dictionary if it is not installed."""
    if not check_installed("fastcluster"):
        return {}
    import fastcluster

    return {"fastcluster": partial(fastcluster.linkage_vector if uses_vectors else fastcluster.linkage, X, method)}


def widths_from_sums(xp: Any, sums: Any, is_own: Any, sizes: Any) -> Any:
    """The silhouette from rows by clusters of distance sums, in NumPy or PyTorch."""
    others = (is_own * sizes).sum(1) - 1
    a = sums[is_own] / others.clip(1)
    b = xp.amin(xp.where(is_own, np.inf, sums / sizes), 1)
    return (b - a) / xp.maximum(a, b) * (others > 0)


def scib_metrics(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    import jax
    from scib_metrics.utils import silhouette_samples

    # In float64 a chunk's differences from all rows are whole in memory, and its default of 256 rows can fill that.
    is_wide = X.dtype == np.float64
    with jax.enable_x64(is_wide):
        return np.asarray(silhouette_samples(X, labels, chunk_size=min(256, 2**29 // X.size) if is_wide else 256))


def genieclust(X: np.ndarray, labels: np.ndarray) -> float:
    """It gives only the mean, and always works in float64."""
    from genieclust.cluster_validity import silhouette_index

    return silhouette_index(X, labels)


def keops(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One fused reduction for each cluster, which is faster than one against a one-hot matrix."""
    from pykeops.numpy import Genred

    variables = [f"x = Vi({X.shape[1]})", f"y = Vj({X.shape[1]})"]
    sum_distances = Genred("Sqrt(SqDist(x, y))", variables, reduction_op="Sum", axis=1)
    sizes = np.bincount(labels)
    sums = np.hstack([sum_distances(X, X[labels == cluster], backend="CPU") for cluster in range(len(sizes))])
    return widths_from_sums(np, sums, labels[:, None] == np.arange(len(sizes)), sizes)


def genieclust_dunn(X: np.ndarray, labels: np.ndarray) -> float:
    from genieclust.cluster_validity import generalised_dunn_index

    return generalised_dunn_index(X, labels, lowercase_d=1, uppercase_d=1)


def genieclust_dunn_table(X: np.ndarray, labels: np.ndarray) -> list[float]:
    from genieclust.cluster_validity import generalised_dunn_index

    return [generalised_dunn_index(X, labels, inter, intra) for inter in range(1, 6) for intra in range(1, 4)]


def installed_rivals() -> dict[str, Peer]:
    """The CPU silhouettes other than scikit-learn's."""
    rivals = [("scib-metrics", "scib_metrics", scib_metrics), ("genieclust", "genieclust", genieclust)]
    rivals += [("KeOps", "pykeops", keops)]
    return {name: peer for name, module, peer in rivals if check_installed(module)}
