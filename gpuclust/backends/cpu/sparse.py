"""Squared Euclidean distances of sparse rows, in float64: to each other, and to dense centres."""

import math
from collections.abc import Callable

import numpy as np

from gpuclust.backends.base import Nearest
from gpuclust.backends.cpu.patch import Accuracy, Patch, Scratch
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.rows import SparseRows
from gpuclust.runtime.workspace import HostArray, Workspace, slices

# A square under this share of its column's squared length has lost digits, and is recomputed from differences.
TRUSTED_SHARE = 1e-4


class SparsePatch(Patch):
    """Frequent columns go through BLAS, and the others through a sparse product. Both sides are of one matrix."""

    def __init__(
        self, scratch: Scratch, left: Points, rows: HostArray, right: Points, columns: HostArray, accuracy: Accuracy
    ) -> None:
        self._scratch, self._form, self.dtype = scratch, left.form, left.precision
        self.is_diagonal, self._is_product = left is right and rows is columns, True
        self._whole, self._split, self._width = left.values.whole, left.values.split(), left.width
        self._down, self._across = left.values.locate(rows), right.values.locate(columns)
        self.row_tiles, self.column_tiles = (slices(len(each), scratch.tile_side) for each in (rows, columns))
        head, tail, squares = self._split
        self._u = np.column_stack([head[self._down], squares[self._down], np.ones(len(rows))])
        self._v = np.column_stack([-2 * head[self._across], np.ones(len(columns)), squares[self._across]])
        self._row_tails = {part.start: tail[self._down[part]] for part in self.row_tiles}
        self._column_tails = {part.start: tail[self._across[part]].T.tocsr() for part in self.column_tiles}
        for each in self._column_tails.values():
            each.data *= -2
        self._watch((rows, columns) if left is right else None, TRUSTED_SHARE * squares[self._across])

    def _squares(self, rows: slice, columns: slice, tile: HostArray) -> None:
        super()._squares(rows, columns, tile)
        product = self._row_tails[rows.start] @ self._column_tails[columns.start]
        tile += product.toarray(out=self._scratch.get("tail", tile.shape, FLOAT64))

    def _repair(self, tile: HostArray, places: HostArray, rows: slice, columns: slice) -> None:
        for part in slices(len(places), tile.size // self._width):
            i, j = np.divmod(places[part], tile.shape[1])
            differences = self._whole[self._down[rows][i]] - self._whole[self._across[columns][j]]
            tile.put(places[part], differences.power(2).sum(axis=1))


def patch_of(
    scratch: Scratch, left: Points, rows: HostArray, right: Points, columns: HostArray, accuracy: Accuracy
) -> Patch:
    return (SparsePatch if left.is_sparse else Patch)(scratch, left, rows, right, columns, accuracy)


class SparseNearest(Nearest):
    def __init__(self, workspace: Workspace, values: SparseRows) -> None:
        self._workspace = workspace
        width = 1 + values.whole.nnz // values.whole.shape[0]
        self._blocks = [values.matrix(rows) for rows in workspace.blocks(len(values), width)]
        self._lengths = [block.power(2).sum(axis=1) for block in self._blocks]
        self.error = 2.0**-51 * math.sqrt(width + 4) * sum(map(np.sum, self._lengths)) / len(values)

    def _by_blocks[Result](self, centres: HostArray, reduce: Callable[[HostArray], Result]) -> list[Result]:
        factors, lengths = np.multiply(centres.T, -2, order="C"), np.vecdot(centres, centres)
        blocks = zip(self._blocks, self._lengths, strict=True)
        return list(self._workspace.map(lambda block: reduce(block[0] @ factors + lengths + block[1][:, None]), blocks))

    def squares(self, centres: HostArray) -> HostArray:
        return np.concatenate(self._by_blocks(centres, np.transpose), axis=1)

    def __call__(self, centres: HostArray) -> tuple[HostArray, HostArray]:
        def least(squares: HostArray) -> tuple[HostArray, HostArray]:
            by_sets = squares.T.reshape(*centres.shape[:2], -1)
            return by_sets.argmin(axis=1), by_sets.min(axis=1)

        labels, squares = zip(*self._by_blocks(centres.reshape(-1, centres.shape[2]), least), strict=True)
        return np.concatenate(labels, axis=1), np.concatenate(squares, axis=1)
