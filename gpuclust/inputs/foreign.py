"""Metrics that are computed on the host from whole rows: SciPy's, scikit-learn's, and the user's functions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gpuclust.inputs.forms import Form
from gpuclust.inputs.host_metrics import compute_haversine, compute_nan_euclidean
from gpuclust.inputs.metrics import ON_BOOLEANS, Metric, options_of
from gpuclust.inputs.rounding import check_float64_conversion
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import HostArray, Workspace

PYTHON_CALL_NS = 3000
MATRIX_FUNCTIONS: dict[str, Callable[..., HostArray]] = {
    "haversine": compute_haversine,
    "nan_euclidean": compute_nan_euclidean,
}


def _spread(workspace: Workspace, tables: Sequence[Table], is_joint: bool) -> HostArray:
    """The variances of the features over all rows, or if ``is_joint`` their covariances."""
    origin = tables[0].read(slice(1)).astype(np.float64)

    def blocks() -> Iterator[tuple[HostArray, HostArray]]:
        for table in tables:
            for rows in workspace.blocks(*table.values.shape):
                values = table.read(rows) - origin
                yield values, np.ones(len(values)) if table.weights is None else table.weights[rows]

    total = sum(float(len(table) if table.weights is None else table.weights.sum()) for table in tables)
    origin = origin + sum(weights @ values for values, weights in blocks()) / total
    sums = sum((values.T * weights) @ values if is_joint else weights @ values**2 for values, weights in blocks())
    return np.asarray(sums) / (total - 1 if total > 1 else total)


def complete_options(workspace: Workspace, tables: Sequence[Table], metric: Metric) -> dict[str, Any]:
    """Left to itself, SciPy would estimate these anew from each tile."""
    options = {key: value for key, value in metric.options.items() if value is not None or callable(metric.name)}
    for key in {"V", "VI"}.intersection(options_of(metric.name)) - options.keys():
        spread = _spread(workspace, tables, is_joint=key == "VI")
        variances = spread.diagonal() if key == "VI" else spread
        if not variances.all():
            column = tables[0].columns[int(variances.argmin())]
            raise ValueError(f"Column {column!r} is constant, so the {metric} distance is undefined. Drop it.")
        if key == "VI":
            scales = np.outer(*[variances**-0.5] * 2)
            if np.linalg.matrix_rank(spread * scales, hermitian=True) < len(spread):
                raise ValueError("The covariance of X is singular. Drop redundant features, or pass its inverse as VI.")
            spread = np.linalg.inv(spread * scales) * scales
        options[key] = spread
    d = len(tables[0].columns)
    for key, shape in ("V", (d,)), ("VI", (d, d)), ("w", (d,)):
        if key in options_of(metric.name) and key in options and np.shape(options[key]) != shape:
            raise ValueError(
                f"{key} must have the shape {shape}, for {d} features; its shape is {np.shape(options[key])}."
            )
    return options


def foreign_form(workspace: Workspace, tables: Sequence[Table], metric: Metric) -> Form:
    """Rows are numbered through ``tables``. A row's distance from itself is 0, whatever the metric says."""
    from scipy.spatial.distance import cdist, pdist, squareform

    for table in tables:
        if metric.ensure_all_finite:
            table.refuse_non_finite(allow_nan=metric.ensure_all_finite == "allow-nan")
        if not callable(metric.name) and metric.name not in ON_BOOLEANS:
            check_float64_conversion(table.values, table.name)
    options, n, d = complete_options(workspace, tables, metric), len(tables[0]), len(tables[0].columns)

    def read(rows: HostArray) -> HostArray:
        values = tables[0].read(rows) if rows[0] < n else tables[1].read(rows - n)
        return values if callable(metric.name) else values.astype(bool if metric.name in ON_BOOLEANS else np.float64)

    def measure(rows: HostArray, columns: HostArray) -> HostArray:
        if isinstance(metric.name, str) and metric.name in MATRIX_FUNCTIONS:
            found = MATRIX_FUNCTIONS[metric.name](read(rows), read(columns), **options)
            np.copyto(found, 0, where=rows[:, None] == columns)
        elif np.array_equal(rows, columns):
            found = squareform(pdist(read(rows), metric.name, **options))
        else:
            found = cdist(read(rows), read(columns), metric.name, **options)
            np.copyto(found, 0, where=rows[:, None] == columns)
        # A formula such as 1 - cos can round to just under 0.
        if not -1e-6 * found.max() - 1e-15 <= found.min() <= found.max() < np.inf:
            i, j = np.unravel_index(np.where(np.isfinite(found), found, -np.inf).argmin(), found.shape)
            pair = " and ".join(f"row {row - n} of Y" if row >= n else f"row {row}" for row in (rows[i], columns[j]))
            message = f"The {metric} distance of {pair} is {found[i, j]}, but must be finite and 0 or more."
            if np.isnan(read(rows[i : i + 1]) + read(columns[j : j + 1])).any():
                message += " The metric does not handle the NaN in these rows. Drop or impute them first."
            raise ValueError(message)
        return np.maximum(found, 0, out=found)

    pair_ns = PYTHON_CALL_NS if callable(metric.name) else 2 * d * (d / 4 if metric.name == "mahalanobis" else 1)
    return Form(measure=measure, n_features=d + tables[0].dropped_column_count, pair_ns=pair_ns)
