"""A user's data as a table of real numbers, and the errors that point into it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.inputs.containers import is_sparse, read_numbers
from gpuclust.inputs.errors import UndefinedError, counted
from gpuclust.inputs.labels import get_pandas_index
from gpuclust.inputs.metrics import EUCLIDEAN, Metric
from gpuclust.inputs.rows import Rows, SparseRows, owners_of_entries, pick
from gpuclust.inputs.weights import read_weights
from gpuclust.runtime.workspace import Array, HostArray, Workspace, is_on_gpu, slices, to_host

# Values that are looked through at once for the cause of an error.
SEARCHED_ENTRIES = 2**20


@dataclass(frozen=True)
class Table:
    """Rows by features, in the caller's own memory where possible. It is never written to."""

    values: Array
    """An array, or `Rows` on the host."""
    name: str
    columns: Sequence[Any]
    index: Any = None
    """That of a pandas object."""
    weights: HostArray | None = None
    is_mapped: bool = False
    """Whether the values lie in a file."""
    is_distances: bool = False
    """Whether they are the distances between the rows instead: square, or condensed as by SciPy's ``pdist``."""
    blurred: Sequence[Any] = ()
    """The columns that standardizing set to 0, since they varied only by rounding."""
    dropped_column_count: int = 0
    """The empty columns of a sparse matrix that were removed. The last column is then empty too."""
    allows_nan: bool = False
    """Whether the metric handles NaN. An index that does not is then undefined, and the others are still computed."""

    def __len__(self) -> int:
        if self.is_distances and self.values.ndim == 1:
            return (1 + math.isqrt(1 + 8 * len(self.values))) // 2
        return len(self.values)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.values, SparseRows)

    def is_streamed_by(self, workspace: Workspace) -> bool:
        """Whether it is read by blocks whenever it is needed, instead of being copied."""
        return isinstance(self.values, Rows) or workspace.streams(
            self.values.size * max(4, self.values.itemsize), self.is_mapped
        )

    def placed(self, workspace: Workspace) -> "Table":
        """On the workspace's device, unless it is better sent there by blocks."""
        stays = self.is_distances or self.is_mapped or self.is_streamed_by(workspace)
        return self if stays else replace(self, values=workspace.asarray(self.values))

    def read(self, rows: slice | HostArray) -> HostArray:
        if is_on_gpu(self.values) and not isinstance(rows, slice):
            import cupy

            with self.values.device:
                return self.values[cupy.asarray(rows)].get()
        return to_host(pick(self.values, rows))

    def whole(self) -> Any:
        """For other libraries: on the host, sparse if it was, and with distances square."""
        if self.is_distances and self.values.ndim == 1:
            from scipy.spatial.distance import squareform

            return squareform(to_host(self.values))
        return self.values.matrix() if self.is_sparse else self.read(slice(None))

    def subset(self, rows: HostArray) -> "Table":
        if self.is_distances:
            return replace(self, values=self.whole()[np.ix_(rows, rows)], index=None)
        values = SparseRows(self.values.matrix(rows)) if self.is_sparse else self.read(rows)
        return replace(self, values=values, index=None, is_mapped=False)

    def rows_with(self, test: Callable[[HostArray], HostArray], *, zeros_fail: bool = True) -> HostArray:
        """For each row, whether any of its values passes ``test``."""
        if self.is_sparse and zeros_fail:
            matrix = self.values.matrix()
            return np.bincount(owners_of_entries(matrix)[test(matrix.data)], minlength=len(self)) > 0
        blocks = slices(len(self), SEARCHED_ENTRIES // len(self.columns))
        return np.concatenate([test(self.read(rows)).any(axis=1) for rows in blocks])

    def refuse_non_finite(self, *, allow_nan: bool = False) -> None:
        if not self.rows_with(np.isinf if allow_nan else lambda values: ~np.isfinite(values)).any():
            return
        for what, test in [("NaN", np.isnan)] * (not allow_nan) + [("an infinite value", np.isinf)]:
            if len(rows := np.flatnonzero(self.rows_with(test))):
                column = self.columns[int(test(self.read(rows[:1])).argmax())]
                raise (UndefinedError if self.allows_nan and test is np.isnan else ValueError)(
                    f"{self.name} has {what} in {counted(len(rows), 'row')} "
                    f"(first: row {rows[0]}, column {column!r}). Drop or impute them first."
                )

    def refuse_undefined(self, metric: Metric, among: HostArray | None) -> None:
        """Name the reason why one of the rows ``among`` did not give a finite point."""
        self.refuse_non_finite()
        if metric.centres_rows:
            what, is_fine = "one repeated value", self.rows_with(lambda rows: rows != rows[:, :1], zeros_fail=False)
        else:
            what, is_fine = "zeros", self.rows_with(lambda values: values != 0)
        is_fine |= self.weights == 0
        rows = np.flatnonzero(~is_fine) if among is None else np.sort(among[~is_fine[among]])
        if not (len(rows) and metric.on_sphere):
            raise ValueError(f"{self.name} has values beyond the range of float64. Rescale it first.")
        listed = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
        raise ValueError(
            f"{self.name} has {counted(len(rows), 'row')} of {what} (row{'s' * (len(rows) > 1)} {listed}), for which "
            f"the {metric} distance is undefined. Drop them or use another metric."
        )


def _distances(data: Any, name: str) -> Table:
    if is_sparse(data):
        raise ValueError(
            f"{name} is a sparse matrix, but the precomputed metric needs every distance: the entries that a neighbour "
            "graph lacks are not distances of 0. Pass the features instead."
        )
    table = Table(read_numbers(data, name)[0], name, (), is_distances=True)
    shape = table.values.shape
    if not (shape and shape[0] and shape in ((len(table),) * 2, (math.comb(len(table), 2),))):
        raise ValueError(
            f"With the precomputed metric, {name} must be square, or condensed to n (n - 1) / 2 distances; its shape "
            f"is {shape}."
        )
    return table


def _features(data: Any, name: str) -> Table:
    values, columns = read_numbers(data, name)
    if len(values.shape) not in (1, 2) or values.size == 0:
        raise ValueError(f"{name} must be rows by features, with at least one of each; its shape is {values.shape}.")
    values = values[:, None] if len(values.shape) == 1 else values
    return Table(values, name, columns or range(values.shape[1]), is_mapped=isinstance(data, np.memmap))


def read_table(data: Any, metric: Metric = EUCLIDEAN, sample_weight: Any = None, name: str = "X") -> Table:
    """Check the shape and type of ``data``. A 1-d array is one feature, unless ``metric`` is precomputed."""
    table = (_distances if metric.is_precomputed else _features)(data, name)
    index = get_pandas_index(data)
    return replace(
        table,
        index=index if index is not None and len(index) == len(table) else None,
        weights=read_weights(sample_weight, data, len(table)),
        allows_nan=metric.ensure_all_finite is not True,
    )
