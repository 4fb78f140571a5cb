"""Which rows are copies of each other, and their order by coordinates."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.runtime.workspace import HostArray, Workspace, slices, to_host

# Rows that are read at once while looking for distinct ones.
SCANNED_ROWS = 256


def _sortable(values: HostArray) -> HostArray:
    """With the sign flipped, and all bits of a negative number, a float's bytes sort like its value."""
    bits = np.add(values, 0.0, dtype=FLOAT64).view(np.int64)
    bits ^= (bits >> 63) | np.iinfo(np.int64).min
    return bits.astype(">i8")


class Distinct(NamedTuple):
    """A table's distinct rows, in order of home and then of coordinates."""

    firsts: HostArray
    """The first row that is a copy of each."""
    counts: HostArray
    of_rows: HostArray
    """Each row's place among them."""


def distinct_rows(values: HostArray, homes: HostArray | None = None) -> Distinct:
    """Rows of different ``homes`` are never copies."""
    homes = np.zeros(len(values), np.int64) if homes is None else homes
    order = np.lexsort([values[:, 0], homes])
    is_first = np.append(True, (values[order[1:], 0] != values[order[:-1], 0]) | (np.diff(homes[order]) != 0))
    # The first coordinate usually settles it. Only the rows that it leaves tied are compared whole.
    tied = order[places := np.flatnonzero(~(is_first & np.append(is_first[1:], True)))]
    lines = np.empty((len(tied), values.shape[1] + 1), ">i8")
    lines[:, 0], lines[:, 1:] = homes[tied], _sortable(values.take(tied, axis=0))
    finer = lines.view(f"V{8 * lines.shape[1]}")[:, 0].argsort(kind="stable")
    lines, order[places] = lines.take(finer, axis=0), tied[finer]
    is_first[places[1:]] = (lines[1:] != lines[:-1]).any(axis=1)
    starts, of_rows = np.flatnonzero(is_first), np.empty_like(order)
    of_rows[order] = is_first.cumsum() - 1
    return Distinct(order[starts], np.diff(starts, append=len(order)), of_rows)


def _sparse_keys(block: Any) -> list[bytes]:
    """Bytes that sort as the dense rows would: a positive entry raises a row the more, the earlier its column."""
    from scipy.sparse import csr_array

    matrix = csr_array(block, copy=True)
    matrix.eliminate_zeros()
    signs = np.sign(matrix.data)
    entries = _sortable(np.column_stack([signs * (matrix.shape[1] - matrix.indices), matrix.data])).tobytes()
    end = _sortable(np.zeros(1)).tobytes()
    return [entries[16 * start : 16 * stop] + end for start, stop in pairwise(matrix.indptr.tolist())]


def sparse_ranks(workspace: Workspace, points: Points) -> HostArray:
    """Each row's place among the distinct rows, in the order of coordinates."""
    blocks = workspace.blocks(len(points), points.width)
    keys = [key for rows in blocks for key in _sparse_keys(to_host(points.block(rows)))]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.array([places[key] for key in keys])


def few_distinct(workspace: Workspace, points: Points, most: int) -> HostArray | None:
    """Numbers that only copies share, or None as soon as there prove to be over ``most`` distinct rows."""
    # Usually the sums of the first few rows settle it, and no row has to leave the device.
    first = points.block(slice(min(2 * most + 2, workspace.most_entries // points.width + 1)))
    if len(np.unique(to_host(first.sum(axis=1)))) > most:
        return None
    numbers: dict[bytes, int] = {}
    found = []
    for rows in slices(len(points), min(SCANNED_ROWS, workspace.most_entries // points.width)):
        block = to_host(points.block(rows))
        for key in _sparse_keys(block) if points.is_sparse else map(bytes, block + 0.0):
            found.append(numbers.setdefault(key, len(numbers)))
            if len(numbers) > most:
                return None
    return np.array(found)
