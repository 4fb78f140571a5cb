"""Bringing each feature to mean 0 and standard deviation 1."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust.inputs.dense import readers
from gpuclust.inputs.points import FLOAT64
from gpuclust.inputs.rounding_columns import find_rounding_columns
from gpuclust.inputs.rows import Rows
from gpuclust.inputs.scaling import precision_of
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import Array, HostArray, Workspace, to_host

# Rows of weight 0 set no scale, and are brought in to this many times the largest value that does.
FARTHEST = 1e6


def refuse_unsuited(table: Table) -> None:
    if table.is_distances:
        raise ValueError("standardize=True needs features, which precomputed distances lack.")
    if table.is_sparse:
        raise ValueError(
            "standardize=True would make the sparse X dense. Scale it with StandardScaler(with_mean=False) instead."
        )


def standardized(workspace: Workspace, table: Table) -> Table:
    """A copy on the workspace's device, unless the table is streamed. A constant feature becomes 0."""
    xp, shape, dtype = workspace.xp, table.values.shape, precision_of([table])
    is_streamed, (read,) = table.is_streamed_by(workspace), readers(workspace, [table])
    blocks, weights = workspace.blocks(*shape), np.ones(shape[0]) if table.weights is None else table.weights
    fractions = workspace.asarray(weights / weights.sum())[:, None]
    if table.allows_nan or table.weights is not None:
        table.refuse_non_finite(allow_nan=table.allows_nan)

    def replace_ignored(values: Array, rows: slice, replacement: float) -> Array:
        """Rows of weight 0 count in no statistic, and neither does NaN if the metric handles it."""
        if table.allows_nan:
            values = xp.where(xp.isfinite(values), values, replacement)
        return values if table.weights is None else xp.where(fractions[rows] > 0, values, replacement)

    def find_extremes(rows: slice) -> Array:
        values = read(rows).astype(FLOAT64)
        low, high = (replace_ignored(values, rows, replacement) for replacement in (np.inf, -np.inf))
        # NumPy reduces narrow rows slowly, so the columns are made contiguous.
        low_columns = xp.ascontiguousarray(low.T)
        high_columns = low_columns if high is low else xp.ascontiguousarray(high.T)
        return xp.stack([low_columns.min(axis=1), high_columns.max(axis=1)])

    extremes = to_host(xp.stack(list(workspace.map(find_extremes, blocks))))
    minima, maxima = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
    if not np.isfinite([minima, maxima]).all():
        table.refuse_non_finite(allow_nan=table.allows_nan)
    # Exact steps that keep squares in range, and the mean accurate far from the origin.
    host_scales = np.ldexp(1.0, -np.frexp(np.maximum(-minima, maxima))[1].clip(-1000))
    scales, origin = workspace.asarray(host_scales), workspace.asarray(minima * host_scales)

    def offsets(rows: Any) -> Array:
        found = read(rows).astype(FLOAT64) * scales - origin
        return found if table.weights is None else xp.minimum(xp.maximum(found, -FARTHEST), FARTHEST)

    def sum_weighted(compute_terms: Callable[[slice], Array]) -> Array:
        def sum_block(rows: slice) -> Array:
            return (replace_ignored(compute_terms(rows), rows, 0.0) * fractions[rows]).sum(axis=0)

        return sum(workspace.map(sum_block, blocks))

    def read_columns(columns: HostArray) -> Iterator[HostArray]:
        return (table.read(rows)[:, columns][weights[rows] > 0].astype(FLOAT64) for rows in blocks)

    present_fractions = sum_weighted(lambda rows: xp.isfinite(read(rows))) if table.allows_nan else 1.0
    centre = sum_weighted(offsets) / present_fractions
    deviations = xp.sqrt(sum_weighted(lambda rows: xp.square(offsets(rows) - centre)) / present_fractions)
    is_rounding = np.zeros(shape[1], bool)
    if table.values.dtype.kind == "f":
        is_rounding = find_rounding_columns(minima, maxima, read_columns, is_float32=table.values.dtype.itemsize <= 4)
    if is_rounding.any():
        deviations = xp.where(workspace.asarray(is_rounding), np.inf, deviations)
        table = replace(table, blurred=[table.columns[int(column)] for column in np.flatnonzero(is_rounding)])
    deviations = xp.where(deviations > 0, deviations, 1.0)

    def scores(rows: Any) -> Array:
        return (offsets(rows) - centre) / deviations

    if is_streamed:
        return replace(table, values=Rows(lambda rows: to_host(scores(rows)), shape, dtype))
    values = xp.empty(shape, dtype)

    def fill(rows: slice) -> None:
        values[rows] = scores(rows)

    list(workspace.map(fill, blocks))
    return replace(table, values=values, is_mapped=False)
