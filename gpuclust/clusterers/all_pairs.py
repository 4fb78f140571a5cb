"""Hierarchical trees built from the distances of all pairs of rows."""

import math

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.cpu.differences import by_differences
from gpuclust.clusterers.condensed_linkage import find_merges
from gpuclust.clusterers.merges import tree_from_merges
from gpuclust.engine.distinct import distinct_rows
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.runtime.memory import gibibytes, too_little_for
from gpuclust.runtime.workspace import FEWEST_ROWS, HostArray, slices

# Up to this many rows SciPy is quick enough, and ties then break as in its own trees and in scikit-learn's.
AS_SCIPY_ROWS = 2000
# From this many features, a matrix product is faster than differences.
PRODUCT_FEATURES = 64
# Data is narrow if, in the order of coordinates, each row has this correlation with the next.
NARROW_CORRELATION = 0.25


def _pair_bytes(n: int) -> int:
    return 4 * n * (n - 1)


def refuse_all_pairs(method: str, n: int) -> None:
    if (free := too_little_for(_pair_bytes(n))) is not None:
        raise MemoryError(
            f"{method} linkage of {n:,} rows takes {gibibytes(_pair_bytes(n))} for their distances, but "
            f"{gibibytes(free)} is free. About {math.isqrt(free // 4):,} rows would fit; single and ward linkage "
            "would take all of them, the latter if they are dense."
        )


def _condensed(backend: Backend, values: HostArray, form: Form, is_rooted: bool) -> HostArray:
    """As SciPy's ``pdist``, but on all cores. The bits are its own, but for many wide rows of fractions."""
    n, points = len(values), Points(values, form, FLOAT64)
    by_product = form.sums_squares and points.n_features >= PRODUCT_FEATURES and (n > AS_SCIPY_ROWS or points.step)
    result = np.empty(n * (n - 1) // 2)

    def fill(rows: slice) -> int:
        down = points.take(rows)
        across = down if rows.stop == n else points.take(slice(rows.start, n))
        block = backend.tile(down, across) if by_product else by_differences(down.values, across.values, form)
        for row, line in enumerate(np.sqrt(block, out=block) if is_rooted else block, rows.start):
            start = row * (2 * n - row - 1) // 2
            result[start : start + n - row - 1] = line[row - rows.start + 1 :]
        return block.size

    # Wide rows are prepared once for each block, and so want tall ones.
    tallest = min(backend.most_entries // n, max(backend.preferred_entries // n, FEWEST_ROWS, values.shape[1]))
    with backend:
        blocks = slices(n, tallest)
        backend.progress.begin("Distances", sum((rows.stop - rows.start) * (n - rows.start) for rows in blocks))
        for pairs in backend.map(fill, blocks):
            # A backend counts the pairs of its own tiles.
            backend.progress.advance(0 if by_product else pairs)
    return result


def _compute_storage_order(values: HostArray) -> HostArray:
    """Return the order in which to store rows that come sorted by coordinates.

    An early row's distances are contiguous, but each of a late row's is a cache miss. On narrow data a chain of
    neighbors stays near its start. On wide data it ends at central rows, so those go first.
    """
    offsets = values - values.mean(axis=0)
    squared_norms = np.vecdot(offsets, offsets)
    is_narrow = np.vecdot(offsets[1:], offsets[:-1]).sum() > NARROW_CORRELATION * squared_norms.sum()
    return np.arange(len(values)) if is_narrow else squared_norms.argsort(kind="stable")


def _build_large_tree(backend: Backend, values: HostArray, form: Form, is_rooted: bool, method: str) -> HostArray:
    """Sort the rows by coordinates, so that ties do not depend on their order, and merge in place."""
    first_indices, _, inverse_indices = distinct_rows(values)
    # Duplicate rows do not change a maximum distance, but they do change a mean.
    if method == "complete":
        rows, originals = first_indices, first_indices[inverse_indices]
    else:
        rows, originals = inverse_indices.argsort(), np.arange(len(values))
    if form.measure is None:
        with backend:
            rows = rows[_compute_storage_order(values[rows])]
    distances = _condensed(backend, values[rows], form, is_rooted)
    with backend:
        left, right, heights = find_merges(distances, len(rows), method, backend.progress)
    return tree_from_merges(originals, rows[left], rows[right], heights)


def all_pairs_tree(backend: Backend, values: HostArray, form: Form, is_rooted: bool, method: str) -> HostArray:
    refuse_all_pairs(method, len(values))
    if len(values) > AS_SCIPY_ROWS:
        return _build_large_tree(backend, values, form, is_rooted, method)
    from scipy.cluster.hierarchy import linkage

    return linkage(_condensed(backend, values, form, is_rooted), method)
