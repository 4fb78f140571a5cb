"""Tables become points, of the kind that suits them and the metric."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuclust.inputs.dense import dense_points
from gpuclust.inputs.foreign import foreign_form
from gpuclust.inputs.forms import BY_NUMBER, Form
from gpuclust.inputs.metrics import IGNORING_ZERO_COLUMNS, Metric
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.precomputed import stored_form
from gpuclust.inputs.sparse import drop_empty_columns, sparse_points
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import HostArray, Workspace, is_on_gpu


def _by_number(workspace: Workspace, tables: Sequence[Table], metric: Metric, rows: HostArray | None) -> list[Points]:
    form = stored_form(workspace, tables[0]) if metric.is_precomputed else foreign_form(workspace, tables, metric)
    numbers = [np.arange(len(tables[0])) if rows is None else rows]
    numbers += [len(tables[0]) + np.arange(len(table)) for table in tables[1:]]
    return [Points(workspace.asarray(each.astype(FLOAT64)[:, None]), form, FLOAT64) for each in numbers]


def _stays_sparse(workspace: Workspace, tables: Sequence[Table], metric: Metric) -> bool:
    is_suited = workspace.xp is np and metric.form.sums_squares and not metric.centres_rows
    has_large_file = any(table.is_mapped and table.is_streamed_by(workspace) for table in tables)
    return is_suited and any(table.is_sparse for table in tables) and not has_large_file


def prepare(
    workspace: Workspace, tables: Sequence[Table], metric: Metric, rows: HostArray | None = None
) -> list[Points]:
    """Turn ``rows`` of one table, or all rows of one or two, into points that share one type and one scale."""
    if all(table.is_sparse for table in tables) and (not metric.is_foreign or metric.name in IGNORING_ZERO_COLUMNS):
        tables = drop_empty_columns(tables)
    first = tables[0]
    if (rows is not None and len(rows) < len(first)) or (metric.on_sphere and first.weights is not None):
        # Some rows will not be looked at.
        is_known_finite = is_on_gpu(first.values) and bool(sys.modules["cupy"].isfinite(first.values).all())
        if metric.form is not BY_NUMBER and not is_known_finite:
            first.refuse_non_finite()
    if metric.form is BY_NUMBER:
        found = _by_number(workspace, tables, metric, rows)
    elif _stays_sparse(workspace, tables, metric):
        found = sparse_points(tables, metric, rows)
    else:
        found = dense_points(workspace, tables, metric, rows)
    if first.dropped_column_count:
        found = [replace(points, dropped_column_count=first.dropped_column_count) for points in found]
        if metric.form is Form.HAMMING:
            found = [replace(points, unit=1 / points.dimension) for points in found]
    if first.weights is None:
        return found
    return [replace(found[0], weights=workspace.asarray(first.weights if rows is None else first.weights[rows]))]
