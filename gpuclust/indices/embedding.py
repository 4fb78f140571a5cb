"""The rows of a table in the Euclidean space that represents its metric, for methods that need centroids."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust.inputs.foreign import complete_options
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.points import FLOAT64
from gpuclust.inputs.rows import Rows
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import HostArray, Workspace


def is_quadratic_form(metric: Metric) -> bool:
    """Return whether ``metric`` is the Euclidean distance after a linear map other than the identity."""
    is_weighted_euclidean = metric.name == "minkowski" and metric.is_foreign and metric.options.get("p", 2) == 2
    return is_weighted_euclidean or metric.name in ("seuclidean", "mahalanobis")


def _compute_linear_map(options: dict[str, Any]) -> HostArray:
    """Return a factor for each feature, or a matrix ``L`` such that ``L @ L.T`` is ``VI``."""
    if "VI" not in options:
        return np.sqrt(np.asarray(options["w"], FLOAT64) if "w" in options else 1 / np.asarray(options["V"], FLOAT64))
    precision_matrix = np.asarray(options["VI"], FLOAT64)
    # Features in different units would make the decomposition ill-conditioned.
    scales = np.sqrt(np.where(precision_matrix.diagonal() > 0, precision_matrix.diagonal(), 1))
    eigenvalues, eigenvectors = np.linalg.eigh((precision_matrix + precision_matrix.T) / np.outer(2 * scales, scales))
    return scales[:, None] * (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T


def whiten_table(workspace: Workspace, table: Table, metric: Metric) -> Table:
    """Return the table whose Euclidean distances are those of ``table`` under the quadratic form ``metric``."""
    table.refuse_non_finite()
    linear_map = _compute_linear_map(complete_options(workspace, [table], metric))
    origin = table.read(slice(1)).astype(FLOAT64)

    def read_rows(rows: Any) -> HostArray:
        offsets = table.read(rows) - origin
        return offsets * linear_map if linear_map.ndim == 1 else offsets @ linear_map

    values = Rows(read_rows, table.values.shape, FLOAT64, is_sparse=table.is_sparse)
    return replace(table, values=values if table.is_streamed_by(workspace) else values[:], is_mapped=False)
