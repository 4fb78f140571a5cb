"""Tables whose rows are made only when they are asked for: those too large to copy, and sparse ones."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclust.runtime.workspace import Array, HostArray, library_of, to_host

# A column with entries in more than this share of the rows is multiplied faster by BLAS than entry by entry.
FREQUENT_SHARE = 0.08


class Rows:
    """Indexing it by rows gives a new dense array, as indexing an array by a list does."""

    def __init__(
        self, read: Callable[[Any], Array], shape: tuple[int, int], dtype: np.dtype[Any], *, is_sparse: bool = False
    ) -> None:
        """``read`` takes a slice, or positions on the host."""
        self._read, self.shape, self.dtype = read, shape, dtype
        self.is_sparse = is_sparse
        """Whether it stems from a sparse matrix, and so must never be dense as a whole."""
        self._positions: HostArray | None = None

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def locate(self, rows: slice | Array) -> Any:
        """Where ``rows`` are in the table that this is a subset of."""
        rows = to_host(rows)
        return rows if self._positions is None else self._positions[rows]

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice) or rows.ndim == 1:
            return self._read(self.locate(rows)).astype(self.dtype, copy=False)
        return self[to_host(rows).reshape(-1)].reshape(*rows.shape, -1)

    def take(self, rows: Array, **_: Any) -> Array:
        return self[rows]

    def subset(self, rows: slice | Array) -> Self:
        part, positions = copy.copy(self), self.locate(rows)
        part._positions = np.arange(*positions.indices(len(self))) if isinstance(positions, slice) else positions
        part.shape = len(part._positions), self.shape[1]
        return part

    def astype(self, dtype: np.dtype[Any]) -> Self:
        widened = copy.copy(self)
        widened.dtype = dtype
        return widened


class Split(NamedTuple):
    """A sparse matrix, laid out for products of its rows."""

    head: HostArray
    """Its frequent columns, dense and centred."""
    tail: Any
    """The others."""
    squares: HostArray
    """The squared length of each row of both."""


def middle_of(values: Array, most_rows: int) -> Array:
    """The median of some of the rows. Unlike a mean, it stays among the others if a few lie far away."""
    some = values[:: 1 + len(values) // most_rows]
    return library_of(values).sort(some, axis=0)[len(some) // 2]


def _split(matrix: Any) -> Split:
    is_frequent = np.bincount(matrix.indices, minlength=matrix.shape[1]) > FREQUENT_SHARE * matrix.shape[0]
    head, tail = np.empty((matrix.shape[0], 0)), matrix
    if is_frequent.any():
        head, tail = matrix[:, np.flatnonzero(is_frequent)].toarray(), matrix[:, np.flatnonzero(~is_frequent)]
        head -= middle_of(head, 255)
    return Split(head, tail, np.vecdot(head, head) + np.bincount(owners_of_entries(tail), tail.data**2, len(head)))


def _dense(matrix: Any, rows: Any) -> HostArray:
    return matrix[rows].toarray()


class SparseRows(Rows):
    """Those of a CSR array without repeated entries, which the NumPy backend works on as it is."""

    def __init__(self, whole: Any) -> None:
        super().__init__(partial(_dense, whole), whole.shape, whole.dtype, is_sparse=True)
        self.whole = whole
        self._splits: list[Split] = []
        """Shared with every subset."""

    def split(self) -> Split:
        if not self._splits:
            self._splits.append(_split(self.whole))
        return self._splits[0]

    def matrix(self, rows: slice | HostArray | None = None) -> Any:
        if rows is None and self._positions is None:
            return self.whole
        return self.whole[self.locate(slice(None) if rows is None else rows)]


def owners_of_entries(matrix: Any) -> HostArray:
    """The row of each stored entry of a CSR array."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def pick(values: Array, rows: slice | Array) -> Array:
    """``take`` is several times faster than indexing, but first copies the whole of an array that is not contiguous."""
    if isinstance(rows, slice) or isinstance(values, Rows) or not values.flags.c_contiguous:
        return values[rows]
    return values.take(rows, axis=0)
