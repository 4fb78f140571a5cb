"""Matrices of distances, whole or by blocks of rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations, starmap
from operator import itemgetter
from typing import Any

from gpuclust.backends.choice import backend_for
from gpuclust.backends.cpu.backend import NumpyBackend
from gpuclust.backends.retry import get_memory_fraction, retried
from gpuclust.inputs.dense import readers
from gpuclust.inputs.errors import counted
from gpuclust.inputs.forms import Form
from gpuclust.inputs.metrics import Metric, read_metric
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.inputs.prepare import prepare
from gpuclust.inputs.scaling import TOP_EXPONENT
from gpuclust.inputs.tables import read_table
from gpuclust.runtime.config import config_context
from gpuclust.runtime.memory import gibibytes
from gpuclust.runtime.workspace import Array, Workspace, beside, is_on_gpu, slices, to_host

# Distances of float32 data are returned as float32 while the largest lies in this range, which leaves them all room.
FLOAT32_RANGE = 2.0**-60, 2.0**100


def _mirror(matrix: Array, home: Workspace) -> None:
    parts = slices(len(matrix), math.isqrt(min(home.most_entries, home.preferred_entries)))
    for down, across in combinations(parts, 2):
        matrix[across, down] = matrix[down, across].T.copy()
    for part in parts:
        matrix[part, part] = home.xp.minimum(matrix[part, part], matrix[part, part].T)


class _Matrix:
    """The distances from X to Y, to be computed by rows. Its properties are first read inside ``with backend:``."""

    def __init__(self, X: Any, Y: Any, metric: Metric, backend: str | None) -> None:
        if metric.is_precomputed and Y is not None:
            raise ValueError("With the precomputed metric, X holds the distances already. Leave Y out.")
        self._metric = metric
        self._tables = [read_table(X, metric)] if Y is None or Y is X else [read_table(X), read_table(Y, name="Y")]
        first, last = self._tables[0], self._tables[-1]
        if len(first.columns) != len(last.columns):
            raise ValueError(f"X has {counted(len(first.columns), 'feature')}, but Y has {len(last.columns):,}.")
        if list(first.columns) != list(last.columns) and set(first.columns) == set(last.columns):
            raise ValueError("X and Y have the same columns in a different order. Pass Y[X.columns].")
        self.shape = len(first), len(last)
        self._given = max((table.values for table in self._tables), key=is_on_gpu)
        self.backend = backend_for(backend, metric, *self._tables)

    @cached_property
    def _points(self) -> list[Points]:
        points = prepare(self.backend, self._tables, self._metric)
        left = points[0]
        largest = left.restore(2.0 ** (TOP_EXPONENT[FLOAT32] * left.form.degree))
        if left.precision == FLOAT32 and not FLOAT32_RANGE[0] < largest < FLOAT32_RANGE[1]:
            return [replace(each, values=each.values.astype(FLOAT64), precision=FLOAT64) for each in points]
        return points

    @property
    def blocks(self) -> list[slice]:
        """Of rows whose distances fit in the working memory."""
        n, m = self.shape
        return slices(n, self.backend.memory // (m * self._points[0].precision.itemsize))

    def _mend_underflow(self, block: Array, rows: slice) -> None:
        """Recompute distances too small for the data's common scale, each on a scale of its own."""
        xp, points = self.backend.xp, self._points[0]
        left, right = itemgetter(0, -1)(readers(self.backend, self._tables))
        for part in self.backend.blocks(len(block), block.shape[1] * points.n_features):
            i, j = xp.nonzero(block[part] < points.restore(points.resolution))
            differences = left(rows.start + part.start + i).astype(FLOAT64) - right(j)
            scales = xp.maximum(xp.abs(differences).max(axis=1), 1e-300)
            block[part][i, j] = points.form.lengths(xp, differences / scales[:, None]) * scales**points.form.degree

    def _compute(self, rows: slice) -> Array:
        left = self._points[0]
        block = self.backend.tile(left if rows == slice(0, len(left)) else left.take(rows), self._points[-1])
        if left.resolution and not self._metric.on_sphere:
            self._mend_underflow(block, rows)
        return block

    @retried
    def compute_leading_rows(self, rows: slice) -> Array:
        """Return the distances of ``rows``, or of fewer rows from their start if the GPU runs out of memory."""
        row_count = max(1, int((rows.stop - rows.start) * get_memory_fraction()))
        with self.backend:
            return beside(self._given, self._compute(slice(rows.start, rows.start + row_count)))

    def iterate_blocks(self, blocks: list[slice]) -> Iterator[tuple[Array, int]]:
        """Yield the distances of ``blocks``, each with the index of its first row."""
        for rows in blocks:
            start = rows.start
            while start < rows.stop:
                distances = self.compute_leading_rows(slice(start, rows.stop))
                yield distances, start
                start += len(distances)
                del distances  # The caller may free it before the next block is allocated.

    def whole(self) -> Array:
        n, m = self.shape
        home = self.backend if is_on_gpu(self._given) or self.backend.name == "numpy" else NumpyBackend()
        with self.backend:
            dtype = self._points[0].precision
            needed = n * m * dtype.itemsize
            if needed > self.backend.memory and needed > (free := home.free_memory()):
                raise MemoryError(
                    f"The {n:,} x {m:,} distances take {gibibytes(needed)}, but {gibibytes(free)} is free. "
                    "Use pairwise_distances_chunked, which yields them by blocks of rows."
                )
            self.backend.progress.begin("Distances", n * m)
            is_symmetric = len(self._tables) == 1 and self.backend.is_symmetric(self._points[0])
            if home.name == self.backend.name:
                result = self._compute(slice(0, n))
            else:
                # The host may hold more than the GPU does.
                result = home.xp.empty(self.shape, dtype)
                for rows in self.blocks:
                    result[rows] = to_host(self._compute(rows))
                # Blocks of Euclidean distances are products about different centers.
                is_symmetric &= len(self.blocks) == 1 or self._points[0].form is not Form.EUCLIDEAN
            if len(self._tables) == 1 and not is_symmetric:
                _mirror(result, home)
            return beside(self._given, result)


@retried
def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    backend: str | None = None,
    **options: Any,
) -> Array:
    """Compute the distance from each row of ``X`` to each row of ``Y``.

    Parameters
    ----------
    X, metric, backend, **options
        As for `silhouette`. The options include scikit-learn's ``squared`` and ``ensure_all_finite``.
    Y : array of shape (m, d), optional
        By default ``X``. The result is then exactly symmetric, with a zero diagonal.

    Returns
    -------
    array of shape (n, m)
        A CuPy array for input on a GPU. It is float32 for float32 or float16 input, unless the distances would not fit.

    Raises
    ------
    MemoryError
        At once, if the result would not fit in memory.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]]).round(6)
    array([[0., 5.],
           [5., 0.]])
    """
    return _Matrix(X, Y, read_metric(metric, options), backend).whole()


@retried
def pairwise_distances_chunked(
    X: Any,
    Y: Any = None,
    *,
    reduce_func: Callable[[Array, int], Any] | None = None,
    metric: Any = "euclidean",
    working_memory: float | None = None,
    backend: str | None = None,
    **options: Any,
) -> Iterator[Any]:
    """Yield the rows of `pairwise_distances` in order, in blocks of at most ``working_memory``, or of one row.

    Parameters
    ----------
    X, Y, metric, backend, **options
        As for `pairwise_distances`.
    reduce_func : callable, optional
        If given, ``reduce_func(block, start)`` is yielded for each block, where ``start`` is its first row's index.
    working_memory : float, optional
        The maximum size of a block in MiB. By default, the ``working_memory`` setting.

    Examples
    --------
    >>> [block.shape for block in pairwise_distances_chunked([[0, 0], [3, 4]])]
    [(2, 2)]
    """
    # scikit-learn reads working_memory=0 as one row per block.
    overrides = {} if working_memory is None else {"working_memory": working_memory or 2**-20}
    with config_context(**overrides):
        matrix = _Matrix(X, Y, read_metric(metric, options), backend)
    with matrix.backend:
        blocks = matrix.blocks
    return starmap(reduce_func or (lambda distances, _: distances), matrix.iterate_blocks(blocks))
