"""Tables become sparse points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.rows import SparseRows, owners_of_entries
from gpuclust.inputs.scaling import Scaling, extents_of, precision_of
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import HostArray


def drop_empty_columns(tables: Sequence[Table]) -> Sequence[Table]:
    """Keep one of the columns that are empty in all sparse ``tables``. Centroids and dense blocks grow with each."""
    from scipy.sparse import csr_array

    matrices = [table.values.matrix() for table in tables]
    is_used = np.zeros(matrices[0].shape[1], bool)
    for matrix in matrices:
        is_used[matrix.indices] = True
    used_columns = np.flatnonzero(is_used)
    column_count = max(2, len(used_columns) + 1)
    if column_count >= len(is_used):
        return tables
    new_indices = np.empty(len(is_used), matrices[0].indices.dtype)
    new_indices[used_columns] = np.arange(len(used_columns))
    # Errors name a column by its index in the input.
    columns = np.pad(used_columns, (0, column_count - len(used_columns)), constant_values=is_used.argmin()).tolist()
    return [
        replace(
            table,
            values=SparseRows(
                csr_array((matrix.data, new_indices[matrix.indices], matrix.indptr), (len(table), column_count))
            ),
            columns=columns,
            dropped_column_count=len(is_used) - column_count,
        )
        for table, matrix in zip(tables, matrices, strict=True)
    ]


def sparse_points(tables: Sequence[Table], metric: Metric, rows: HostArray | None) -> list[Points]:
    """All tables become parts of one matrix, so that their columns are split alike."""
    from scipy.sparse import csr_array, vstack

    parts = []
    for table in tables:
        matrix = table.values.matrix(rows) if table.is_sparse else csr_array(table.whole().astype(FLOAT64))
        data, is_defined = matrix.data.astype(FLOAT64), True
        if metric.on_sphere:
            owners, largest = owners_of_entries(matrix), np.zeros(matrix.shape[0])
            np.maximum.at(largest, owners, np.abs(data))
            data /= np.where(largest > 0, largest, 1)[owners]
            data *= np.sqrt(0.5 / np.maximum(np.bincount(owners, data * data), 1))[owners]
            is_left_out = rows is None and table.weights == 0
            is_defined = bool(((largest > 0) | is_left_out).all())
        if not (is_defined and np.isfinite(data).all()):
            table.refuse_undefined(metric, rows)
        parts.append(csr_array((data, matrix.indices, matrix.indptr), matrix.shape))
    whole = parts[0] if len(parts) == 1 else csr_array(vstack(parts))
    scaling = Scaling.of(precision_of(tables), extents_of(np, whole.data if whole.nnz else np.zeros(1)))
    whole.data *= scaling.scale
    points = scaling.points(SparseRows(whole), metric.form)
    if len(parts) == 1:
        return [points]
    return [points.take(slice(len(tables[0]))), points.take(slice(len(tables[0]), None))]
