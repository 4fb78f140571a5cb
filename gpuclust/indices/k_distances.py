"""The distance from each row to its k-th nearest other row."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.differences import by_differences
from gpuclust.backends.retry import retried
from gpuclust.engine.neighbors import kth_distances, nearest_neighbors, refuse_long_lists
from gpuclust.indices.dataset import Dataset, open_dataset
from gpuclust.inputs.errors import counted
from gpuclust.inputs.metrics import read_metric
from gpuclust.inputs.tables import read_table
from gpuclust.runtime.config import check_count
from gpuclust.runtime.workspace import HostArray

# Up to this many ordered pairs times features, measuring all of them is faster than arranging a search.
TINY_TERMS = 1e7
# Storing and ranking a pair costs as much as this many more features.
PAIR_FEATURES = 16


def _k_distances(dataset: Dataset, k: int) -> HostArray:
    with dataset.backend:
        points = dataset.points(dataset.metric)
        is_plain = isinstance(points.values, np.ndarray) and points.form.measure is None and not points.resolution
        if is_plain and len(points) ** 2 * (points.n_features + PAIR_FEATURES) < TINY_TERMS:
            distances = np.partition(by_differences(points.values, points.values, points.form.rootless), k)[:, k]
            return points.restore(points.form.rooted(distances))
        space = dataset.neighborhood.space
        return space.restore(kth_distances(space, nearest_neighbors(space, k), k))[space.of_rows]


@retried
def k_distances(
    X: Any,
    k: int,
    *,
    metric: Any = "euclidean",
    backend: str | None = None,
    **options: Any,
) -> HostArray:
    """Compute each row's exact distance to its ``k``-th nearest other row, in input order and in float64.

    A row is a core row of DBSCAN if this distance, for ``k = min_samples - 1``, is under ``eps``. Sorted, the
    distances rise slowly through the clusters and steeply through the noise.

    Parameters
    ----------
    X, metric, backend, **options
        As for `silhouette`.
    k : int
        From 1 to the number of other rows. Copies of a row count as other rows.

    Examples
    --------
    >>> k_distances([0, 1, 3, 7], 2)
    array([3., 2., 3., 6.])
    """
    kind, k = read_metric(metric, options), check_count("k", k, 1)
    n = len(table := read_table(X, kind))
    if k >= n:
        raise ValueError(f"k is {k:,}, but each row of X has only {counted(n - 1, 'other row')}.")
    refuse_long_lists(n, k)
    return open_dataset(table, kind, backend, work="search").apply(_k_distances, k)
