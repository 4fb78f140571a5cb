"""Hierarchical trees, in SciPy's format."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.cpu.backend import NumpyBackend
from gpuclust.backends.retry import retried
from gpuclust.clusterers.all_pairs import AS_SCIPY_ROWS, all_pairs_tree, refuse_all_pairs
from gpuclust.clusterers.method import refuse_distances
from gpuclust.clusterers.single import single_tree
from gpuclust.clusterers.ward import ward_tree
from gpuclust.engine.distinct import distinct_rows
from gpuclust.engine.on_host import on_host
from gpuclust.indices.dataset import Dataset, open_dataset
from gpuclust.inputs.forms import Form
from gpuclust.inputs.metrics import EUCLIDEAN, read_metric
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.tables import Table, read_table
from gpuclust.runtime.config import check_choice
from gpuclust.runtime.workspace import HostArray

LINKAGES = ("single", "complete", "average", "ward")
ON_ALL_PAIRS = ("complete", "average")
# With this few rows, all distances take about as much memory as the rows do, and Ward's method is faster on them.
WIDE_ROWS_PER_FEATURE = 4


def refuse_unfit(method: str, table: Table) -> None:
    if len(table) < 2:
        raise ValueError("X has 1 row, but a tree needs at least 2.")
    if method == "ward":
        refuse_distances(table, "Ward linkage")
    if method in ON_ALL_PAIRS or (method == "ward" and table.is_sparse):
        refuse_all_pairs(method, len(table))


def _refuse_condensed(X: Any) -> None:
    """SciPy's ``linkage`` is often given the result of ``pdist``. As a feature, that gives a meaningless tree."""
    if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind == "f":
        n = len(Table(X, "X", (), is_distances=True))
        if math.comb(n, 2) == len(X) and X.min() >= 0:
            raise ValueError(
                f"X could be the condensed distances of {n:,} rows, or one feature of {len(X):,}. For distances, pass "
                'metric="precomputed", or for Ward the rows themselves. For a feature, pass X[:, None].'
            )


def _on_the_host(backend: Backend, points: Points, method: str) -> HostArray:
    with backend:
        values, form = on_host(backend, points)
    values = values.astype(FLOAT64, copy=False)
    workspace = NumpyBackend() if form.measure is None and backend.xp is not np else backend
    if (
        method == "ward"
        and form.measure is None
        and len(values) > max(AS_SCIPY_ROWS, WIDE_ROWS_PER_FEATURE * values.shape[1])
    ):
        tree = ward_tree(workspace, values)
    else:
        tree = all_pairs_tree(workspace, values, form, points.form is Form.EUCLIDEAN, method)
    if points.resolution:
        copies = len(values) - len(distinct_rows(values).firsts)
        points.refuse_unresolved(tree[copies:, 2])
    tree[:, 2] = points.restore(np.maximum.accumulate(tree[:, 2]))
    return tree


def tree_of(dataset: Dataset, method: str) -> HostArray:
    with dataset.backend:
        if method == "single":
            return single_tree(dataset)
        points = dataset.euclidean_points if method == "ward" else dataset.points(dataset.metric)
    points = replace(points, form=Form.EUCLIDEAN) if method == "ward" else points
    return _on_the_host(dataset.backend, points, method)


@retried
def linkage(
    X: Any,
    method: str = "single",
    *,
    metric: Any = "euclidean",
    backend: str | None = None,
    **options: Any,
) -> HostArray:
    """Build a hierarchical tree over the rows of ``X``.

    Parameters
    ----------
    X, metric, backend, **options
        As for `silhouette`. Unlike SciPy, this reads a 1-d ``X`` as distances only if ``metric`` is "precomputed".
        Without that, an array that could be the result of ``pdist`` is refused.
    method : {"single", "complete", "average", "ward"}
        Single and Ward linkage take memory in proportion to the rows, and the others 4 n^2 bytes. Ward is Euclidean.

    Returns
    -------
    array of shape (n - 1, 4)
        SciPy's format, for ``dendrogram`` and ``fcluster``: each merge's two nodes, its height and its rows.

    Raises
    ------
    MemoryError
        At once, if the method would not fit in memory.

    Examples
    --------
    >>> linkage([0, 1, 5], "single")
    array([[0., 1., 1., 2.],
           [2., 3., 4., 3.]])
    """
    check_choice("method", method, LINKAGES)
    table = read_table(X, kind := read_metric(metric, options))
    if method == "ward" and kind != EUCLIDEAN:
        raise ValueError(f"Ward linkage is defined for the euclidean metric alone; got {metric!r}.")
    refuse_unfit(method, table)
    if not kind.is_precomputed:
        _refuse_condensed(X)
    is_search = method == "single" or (method == "ward" and len(table) > AS_SCIPY_ROWS)
    return open_dataset(table, kind, backend, work="search" if is_search else "pairs").apply(tree_of, method)
