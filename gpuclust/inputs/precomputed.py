"""Distances that the user has computed: checking them, and looking them up."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.inputs.forms import Form
from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import HostArray, Workspace, slices, to_host

# The rounding error that is accepted in a squared distance, in units of the machine epsilon.
ROUNDINGS = 100
# A tile of this side and its mirror image stay in cache together.
SIDE = 256
# Stored distances are not scaled, and times two weights they must stay in range.
SAFE_SIZE = 1e175


def _first(matrix: HostArray, test: Callable[[slice], HostArray]) -> str:
    """Where ``test`` first passes, and what is there; an empty string if it never does."""
    for rows in slices(len(matrix), SIDE**2 * len(matrix) // matrix.size):
        for place in np.argwhere(test(rows))[:1]:
            place[0] += rows.start
            return f"X[{', '.join(map(str, place))}] is {matrix[*place]}"
    return ""


class _Tolerance(NamedTuple):
    """The rounding errors of a matrix whose squares may come from a matrix product, perhaps in float32.

    Such a product has errors in proportion to the squared norms of the rows. A distance near 0 thus has an error of
    about the square root of epsilon.
    """

    relative: float
    scale: float
    """Stands for the unknown norms: distances under it have the same error in their squares as it has."""

    @classmethod
    def from_matrix(cls, matrix: HostArray, largest: float) -> "_Tolerance":
        if matrix.dtype.kind != "f":
            return cls(0.0, 1.0)
        epsilon, float32_epsilon = float(np.finfo(matrix.dtype).eps), float(np.finfo(np.float32).eps)
        # Unlike the maximum, the median does not let one outlier hide a real asymmetry.
        median = float(np.median(matrix.flat[np.linspace(0, matrix.size - 1, SIDE, dtype=np.int64)]))
        scale = max(median, largest * min(1.0, epsilon / float32_epsilon) ** 0.5)
        return cls(max(ROUNDINGS * float32_epsilon, 4 * epsilon), scale or 1.0)

    def is_exceeded(self, left: HostArray, right: HostArray | float) -> HostArray:
        left, right = (np.divide(distances, self.scale, dtype=np.float64) for distances in (left, right))
        return abs(left - right) * (left + right) > self.relative * np.maximum(np.maximum(left, right), 1) ** 2


def _check(workspace: Workspace, matrix: HostArray) -> bool:
    """Raise ``ValueError`` unless ``matrix`` holds distances. Return whether it is exactly symmetric."""

    def survey(down: slice) -> list[list[float]]:
        """For tiles of some rows: the least and the greatest distance, and the greatest difference from the mirror."""
        if matrix.ndim == 1:
            return [[matrix[down].min(), matrix[down].max(), 0]]
        found = []
        for start in range(down.start, len(matrix), SIDE):
            tile, mirror = matrix[down, start : start + SIDE], matrix[start : start + SIDE, down].T
            if np.array_equal(tile, mirror):
                found.append([tile.min(), tile.max(), 0])
            else:
                gap = np.abs(np.subtract(tile, mirror, dtype=np.float64)).max()
                found += [[each.min(), each.max(), gap] for each in (tile, mirror)]
        return found

    parts = slices(len(matrix), SIDE if matrix.ndim == 2 else SIDE**2)
    found = np.concatenate(list(workspace.map(survey, parts)), dtype=np.float64)
    least, largest, gap = found[:, 0].min(), found[:, 1].max(), found[:, 2].max()
    tolerance = _Tolerance.from_matrix(matrix, largest)
    slack = tolerance.relative * tolerance.scale

    def is_asymmetric(rows: slice) -> HostArray:
        return tolerance.is_exceeded(matrix[rows], matrix[:, rows].T)

    if not np.isfinite([least, largest]).all():
        fault = f"finite, but {_first(matrix, lambda rows: ~np.isfinite(matrix[rows]))}"
    elif largest > 0 and not 1 / SAFE_SIZE < largest < SAFE_SIZE:
        fault = f"rescaled, since sums of them would leave the range of float64: the largest is {largest}"
    elif least < -slack:
        fault = f"0 or more, but {_first(matrix, lambda rows: matrix[rows] < -slack)}"
    elif matrix.ndim == 2 and tolerance.is_exceeded(matrix.diagonal(), 0.0).any():
        row = matrix.diagonal().argmax()
        fault = f"0 on the diagonal, which contains non-zero values: X[{row}, {row}] is {matrix[row, row]}"
    elif 2 * gap > slack and (entry := _first(matrix, is_asymmetric)):
        fault = f"symmetric, but {entry}, unlike its mirror image"
    else:
        return bool(gap == 0)
    raise ValueError(f"Precomputed distances must be {fault}.")


def stored_form(workspace: Workspace, table: Table) -> Form:
    matrix, n = to_host(table.values), len(table)
    is_symmetric = _check(workspace, matrix)
    matrix = matrix.T if matrix.flags.f_contiguous else matrix

    def lookup(rows: HostArray, columns: HostArray) -> HostArray:
        if matrix.ndim == 1 or not is_symmetric:
            # Searches and trees need one distance for a pair, so only the upper triangle is read.
            rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
        if matrix.ndim == 1:
            found = matrix[np.maximum(rows * (2 * n - rows - 3) // 2 + columns - 1, 0).clip(max=len(matrix) - 1)]
        else:
            found = matrix.take(rows * n + columns) if matrix.flags.c_contiguous else matrix[rows, columns]
        found = found.astype(np.float64, copy=False)
        np.copyto(found, 0, where=rows == columns)
        return np.maximum(found, 0, out=found)

    return Form(
        measure=lambda rows, columns: lookup(rows[:, None], columns),
        lookup=lookup,
        square=matrix if matrix.ndim == 2 else None,
        pair_ns=6,
    )
