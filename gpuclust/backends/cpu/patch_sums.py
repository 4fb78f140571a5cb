"""Sums of a patch's distances by group, along its rows and, by symmetry, down its columns."""

from itertools import pairwise
from typing import Any

import numpy as np

from gpuclust.backends.cpu.patch import Accuracy
from gpuclust.backends.cpu.sparse import patch_of
from gpuclust.backends.cpu.tasks import Piece, Tasks, run_cuts
from gpuclust.runtime.workspace import HostArray


class _Summer:
    """Adds the lines of one side of a tile into their groups' totals, by one product for each run of equal groups."""

    def __init__(self, groups: HostArray | None, weights: HostArray | None, lines: slice, dtype: np.dtype[Any]) -> None:
        first, cuts = 0, [0, lines.stop - lines.start]
        runs = [0, 1]
        if groups is not None:
            first, edges = int(groups[lines.start]), run_cuts(groups[lines])
            cuts, runs = edges.tolist(), run_cuts(np.diff(edges)).tolist()
        self._ones, self._weights = np.ones(cuts[-1], dtype), None if weights is None else weights[lines].astype(dtype)
        self._runs = [
            (slice(first + low, first + high), slice(cuts[low], cuts[high]), cuts[low + 1] - cuts[low])
            for low, high in pairwise(runs)
        ]

    def add(self, lines: HostArray, totals: HostArray) -> None:
        for groups, run, size in self._runs:
            by_groups = lines[run].reshape(-1, size, lines.shape[1])
            if self._weights is not None:
                totals[groups] += (self._weights[run].reshape(-1, 1, size) @ by_groups)[:, 0]
            else:
                totals[groups] += lines[run] if size == 1 else self._ones[:size] @ by_groups


def patch_sums(
    tasks: Tasks, piece: Piece, row_groups: HostArray | None, column_groups: HostArray | None
) -> tuple[HostArray, HostArray | None]:
    """Return (column groups by rows) and, if the piece is mirrored and off the diagonal, (row groups by columns).

    Groups count up from 0 without gaps. None stands for one group.
    """
    weights = tasks.points.weights
    row_weights, column_weights = (None if weights is None else weights[each] for each in (piece.rows, piece.columns))
    if column_groups is not None or row_groups is not None or weights is not None:
        accuracy = Accuracy.PAIRS
    else:
        accuracy = Accuracy.ROW_AND_COLUMN_MEANS if piece.is_mirrored else Accuracy.ROW_MEANS
    patch = patch_of(tasks.scratch, tasks.points, piece.rows, tasks.points, piece.columns, accuracy)

    def zeros(groups: HostArray | None, length: int) -> HostArray:
        # A patch's share of several groups lies in a few tiles, and so is no long sum.
        return np.zeros((1, length)) if groups is None else np.zeros((groups[-1] + 1, length), patch.dtype)

    along = zeros(column_groups, len(piece.rows))
    down = None
    if piece.is_mirrored:
        down = along if patch.is_diagonal else zeros(row_groups, len(piece.columns))
    across = [(columns, _Summer(column_groups, column_weights, columns, patch.dtype)) for columns in patch.column_tiles]
    for index, rows in enumerate(patch.row_tiles):
        row_summer = _Summer(row_groups, row_weights, rows, patch.dtype) if down is not None else None
        for columns, column_summer in across[index if down is along else 0 :]:
            tile = patch.distances(rows, columns)
            column_summer.add(tile.T, along[:, rows])
            if row_summer is not None and down is not None and not (down is along and rows == columns):
                row_summer.add(tile, down[:, columns])
    return along, None if down is along else down
