"""HDBSCAN, by scikit-learn. Where that would hold all distances, it gets the backend's spanning tree instead."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.clusterers.estimator import Estimator
from gpuclust.clusterers.method import Axes, Family, Fit, Fits, Method, Params, own_noise
from gpuclust.engine.neighborhood import Neighborhood
from gpuclust.engine.neighbors import refuse_long_lists
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.foreign import complete_options
from gpuclust.inputs.metrics import EUCLIDEAN, Metric
from gpuclust.inputs.rows import SparseRows
from gpuclust.inputs.scaling import TOP_EXPONENT
from gpuclust.inputs.tables import Table
from gpuclust.inputs.weights import refuse_weights
from gpuclust.runtime.config import check_count

DEFAULT_SIZES = (5, 10, 20, 50, 100)
LEAST_VALUES = {"min_cluster_size": 2, "min_samples": 1}
# Up to this many rows, all distances take under 100 MB, and ties then break as in scikit-learn.
MAX_ALL_PAIRS_ROWS = 2000
# Data whose largest value is within this factor of 1 goes to scikit-learn as it is.
SAFE_SIZE = 1e70


def _needs_spanning_tree(table: Table, metric: Metric) -> bool:
    """Return whether scikit-learn would hold all distances, and those of more than `MAX_ALL_PAIRS_ROWS` rows."""
    from sklearn.neighbors import BallTree

    return len(table) > MAX_ALL_PAIRS_ROWS and (table.is_sparse or metric.name not in BallTree.valid_metrics)


def _build_reachability_tree(neighborhood: Neighborhood, min_samples: int) -> Any:
    """Return the minimum spanning tree of all rows under mutual reachability, as a symmetric sparse matrix."""
    from scipy.sparse import csr_array

    space, edges = neighborhood.space, neighborhood.tree(min_samples - 1)
    row_count = len(space.of_rows)
    # The tree joins distinct points. A duplicate row joins its first occurrence at their core distance.
    duplicates = np.flatnonzero(space.firsts[space.of_rows] != np.arange(row_count))
    duplicate_points = space.of_rows[duplicates]
    left_indices = np.append(space.firsts[edges.rows], duplicates)
    right_indices = space.firsts[np.append(edges.columns, duplicate_points)]
    weights = space.restore(np.append(edges.weights, neighborhood.cores(min_samples - 1)[duplicate_points]))
    # A sparse matrix reads a weight of 0 as no edge.
    weights = np.maximum(weights, np.finfo(weights.dtype).tiny)
    indices = left_indices.astype(np.int32), right_indices.astype(np.int32)
    triangle = csr_array((weights, indices), shape=(row_count, row_count))
    return triangle + triangle.T


class HDBSCAN(Method):
    name, main_keys, family = "hdbscan", ("min_cluster_size",), Family.DENSITY
    keys = (
        *LEAST_VALUES,
        "max_cluster_size",
        "cluster_selection_method",
        "cluster_selection_epsilon",
        "allow_single_cluster",
    )

    def __init__(self, noise: Any) -> None:
        self._noise = own_noise(noise)

    def complete(self, axes: Axes, table: Table, metric: Metric) -> Axes:
        refuse_weights(table.weights, self.name)
        n_rows = len(table)
        if "min_cluster_size" not in axes:
            axes = {"min_cluster_size": [size for size in DEFAULT_SIZES if 2 * size <= n_rows] or [2]} | axes
        for key in LEAST_VALUES.keys() & axes:
            axes[key] = [
                None if each is None and key == "min_samples" else check_count(key, each, LEAST_VALUES[key])
                for each in axes[key]
            ]
        if _needs_spanning_tree(table, metric):
            counts = (count or size for count in axes.get("min_samples", [None]) for size in axes["min_cluster_size"])
            refuse_long_lists(n_rows, max(counts))
        return axes

    def _fit_spanning_tree(self, dataset: Dataset, params: Params, seed: int) -> Fit:
        """With ``min_samples=1``, scikit-learn leaves the weights of a precomputed graph as they are."""
        from sklearn import cluster

        if (min_samples := params.get("min_samples") or params["min_cluster_size"]) > len(dataset):
            return Fit(None, f"the fit failed: min_samples={min_samples:,} exceeds the {len(dataset):,} rows of X")
        with dataset.backend:
            tree = _build_reachability_tree(dataset.neighborhood, min_samples)
        estimator = cluster.HDBSCAN(metric="precomputed", copy=True)
        graph_dataset = dataset.replace_values(SparseRows(tree), EUCLIDEAN)
        ((_, fit),) = Estimator(estimator, self.name, self._noise).fit(
            graph_dataset, [params | {"min_samples": 1}], seed
        )
        return fit

    def fit(self, dataset: Dataset, grid: Sequence[Params], seed: int) -> Fits:
        from sklearn import cluster

        metric = dataset.metric
        if _needs_spanning_tree(dataset.table, metric):
            tracked_grid = dataset.backend.progress.over("Fitting hdbscan", grid, len(grid))
            return (
                (index, self._fit_spanning_tree(dataset, params, seed)) for index, params in enumerate(tracked_grid)
            )
        with dataset.backend:
            points = dataset.points(metric)
            options = complete_options(dataset.backend, [dataset.table], metric)
        if metric.form.has_norm and not 1 / SAFE_SIZE < points.unit * 2.0 ** TOP_EXPONENT[points.precision] < SAFE_SIZE:
            # Its squares would overflow or underflow, and scaling changes no label.
            key, dataset = "cluster_selection_epsilon", dataset.replace_values(points.values, metric)
            grid = [each | {key: each[key] / points.restore(1.0)} if each.get(key) else each for each in grid]
        estimator = cluster.HDBSCAN(metric=metric.name, metric_params=options or None, copy=True)
        return Estimator(estimator, self.name, self._noise).fit(dataset, grid, seed)
