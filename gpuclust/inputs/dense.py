"""Tables become dense points: a scaled copy, or rows that are read and scaled by blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuclust.inputs.forms import NORMS, Form
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.rounding import check_float64_conversion
from gpuclust.inputs.rows import Rows, pick
from gpuclust.inputs.scaling import Scaling, extents_of, precision_of
from gpuclust.inputs.specks import are_harmless
from gpuclust.inputs.subnormals import MIN_NORMAL, is_flushed, widen_to_float64
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import Array, HostArray, Workspace, beside, to_host

type Reader = Callable[[Any], Array]
"""Takes a slice or positions, and gives those rows on the workspace's device."""


def onto_sphere(xp: Any, rows: Array, metric: Metric, dropped_column_count: int = 0) -> Array:
    """Scale rows to length sqrt(1/2), where squared distance is cosine distance. A row of zeros becomes NaN.

    The last column also stands for ``dropped_column_count`` more that are equal to it.
    """
    rows = rows.astype(FLOAT64, order="C")
    if metric.centres_rows:
        # Taking away one of its own values first is exact far from the origin, and leaves a constant row all zeros.
        rows = rows / 2 - rows[:, :1] / 2
        terms = rows / (rows.shape[1] + dropped_column_count)
        if dropped_column_count:
            terms[:, -1] *= 1 + dropped_column_count
        rows -= terms.sum(axis=1)[:, None]
        if dropped_column_count:
            rows[:, -1] *= (1 + dropped_column_count) ** 0.5
    # Dividing by the largest entry keeps squares in range, and gives parallel rows the very same bits.
    rows /= xp.abs(rows).max(axis=1)[:, None]
    rows *= xp.sqrt(0.5 / Form.SQUARED.lengths(xp, rows))[:, None]
    return rows


def readers(
    workspace: Workspace, tables: Sequence[Table], keeps_origin: bool = False, *, keeps_float32: bool = False
) -> list[Reader]:
    """64-bit integers, such as timestamps in nanoseconds, are shifted before float64 can round their differences.

    Unless ``keeps_float32``, a GPU reads float32 as float64, since a later cast would flush subnormal values to zero.
    """
    sources, least = [table.placed(workspace).values for table in tables], None
    are_wide = (each.dtype.kind in "iu" and each.itemsize == 8 and not isinstance(each, Rows) for each in sources)
    if not keeps_origin and all(are_wide) and len({each.dtype for each in sources}) == 1:
        least = workspace.xp.stack([workspace.asarray(each.min(axis=0)) for each in sources]).min(axis=0)
    elif not keeps_origin:
        for table in tables:
            check_float64_conversion(table.values, table.name)

    def reader(source: Array) -> Reader:
        def read(rows: Any) -> Array:
            part = workspace.asarray(pick(source, rows if isinstance(rows, slice) else beside(source, rows)))
            if not keeps_float32 and is_flushed(workspace.xp, part.dtype):
                return widen_to_float64(workspace.xp, part)
            return part if least is None else (part - least).astype(np.uint64)

        return read

    return [reader(source) for source in sources]


def dense_points(workspace: Workspace, tables: Sequence[Table], metric: Metric, rows: HostArray | None) -> list[Points]:
    xp, precision = workspace.xp, precision_of(tables)
    is_plain = not metric.on_sphere and metric.form in (*NORMS, Form.SQUARED, Form.HAMMING)
    dtype = precision if is_plain else FLOAT64

    def gather(table: Table, read: Reader, dtype: np.dtype[Any]) -> tuple[Reader, Array, HostArray]:
        """A reader of the wanted rows, a copy of them unless they are streamed, and their `extents_of` by block."""
        is_streamed, shape = table.is_streamed_by(workspace), (len(table if rows is None else rows), len(table.columns))
        values = None if is_streamed else xp.empty(shape, dtype)
        positions = rows if rows is None or is_streamed or table.is_mapped else workspace.asarray(rows)

        def wanted(some: Any) -> Array:
            part = read(some if positions is None else positions[some])
            if not metric.on_sphere:
                return part
            part = onto_sphere(xp, part, metric, table.dropped_column_count)
            if rows is None and table.weights is not None:
                # A row that is left out needs no direction.
                is_left_out = workspace.asarray(table.weights[to_host(some)] == 0)
                xp.copyto(part, 0.0, where=is_left_out[:, None] & ~xp.isfinite(part))
            return part

        def fill(block: slice) -> Array:
            if values is None:
                return extents_of(xp, wanted(block).astype(dtype, copy=False))
            values[block] = wanted(block)
            return extents_of(xp, values[block])

        extents = to_host(workspace.by_rows(fill, *shape))
        if not np.isfinite(extents[:, 0]).all():
            table.refuse_undefined(metric, rows)
        return wanted, values, extents

    def gather_all(dtype: np.dtype[Any]) -> list[tuple[Reader, Array, HostArray]]:
        table_readers = readers(workspace, tables, metric.keeps_origin, keeps_float32=dtype != FLOAT64)
        return [gather(table, read, dtype) for table, read in zip(tables, table_readers, strict=True)]

    gathered = gather_all(dtype)
    if is_flushed(xp, dtype) and any(extents[:, 1].min() < MIN_NORMAL for *_, extents in gathered):
        gathered = gather_all(FLOAT64)
    sources = [
        (wanted if values is None else values.__getitem__, len(table if rows is None else rows))
        for table, (wanted, values, _) in zip(tables, gathered, strict=True)
    ]
    is_safe = (
        partial(are_harmless, workspace, sources, len(tables[0].columns)) if metric.form is not Form.HAMMING else None
    )
    scaling = Scaling.of(precision, np.concatenate([extents for *_, extents in gathered]), is_safe)
    final = np.promote_types(dtype, scaling.precision)

    def scaled(values: Array, is_ours: bool = False) -> Array:
        values = values.astype(np.promote_types(values.dtype, final), order="C", copy=not is_ours)
        values *= scaling.scale
        return values.astype(final, copy=False)

    def finish(table: Table, wanted: Reader, values: Array) -> Array:
        if values is not None:
            return scaled(values, is_ours=True)
        shape = len(table if rows is None else rows), len(table.columns)
        return Rows(lambda some: scaled(wanted(some)), shape, final, is_sparse=table.is_sparse)

    return [
        scaling.points(finish(table, *found[:2]), metric.form) for table, found in zip(tables, gathered, strict=True)
    ]
