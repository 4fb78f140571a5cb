"""The whole matrix of distances."""

import numpy as np

from gpuclust.backends.cpu.patch import Accuracy
from gpuclust.backends.cpu.sparse import patch_of
from gpuclust.backends.cpu.tasks import Piece, Tasks
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import HostArray


def matrix(tasks: Tasks, left: Points, right: Points) -> HostArray:
    """Points against themselves are computed once and mirrored, so the result is exactly symmetric."""
    result = np.empty((len(left), len(right)), left.precision)
    is_symmetric = left is right
    rows = np.arange(len(left))
    columns = rows if is_symmetric else np.arange(len(right))

    def work(piece: Piece) -> None:
        patch = patch_of(tasks.scratch, left, piece.rows, right, piece.columns, Accuracy.PAIRS)
        target, mirror = result[piece.note], result[piece.note[::-1]]
        for index, down in enumerate(patch.row_tiles):
            for across in patch.column_tiles[index if patch.is_diagonal else 0 :]:
                tile = patch.distances(down, across)
                for _ in range(left.form.degree if left.unit != 1 else 0):
                    tile *= left.unit
                if patch.is_diagonal and down == across:
                    np.minimum(tile, tile.T, out=target[down, across])
                    continue
                target[down, across] = tile
                if is_symmetric:
                    mirror[across, down] = tile.T

    pieces = (
        Piece(some_rows, some_columns, (down, across), is_symmetric)
        for down, some_rows, across, some_columns in tasks.grid(rows, columns)
    )
    for _ in tasks.run(work, pieces):
        pass
    return result
