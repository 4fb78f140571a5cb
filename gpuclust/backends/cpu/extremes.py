"""The least or greatest distance from each row to its own range of columns."""

from collections.abc import Iterator

import numpy as np

from gpuclust.backends.cpu.patch import Accuracy
from gpuclust.backends.cpu.sparse import patch_of
from gpuclust.backends.cpu.tasks import Piece, Tasks, run_cuts, shared_runs
from gpuclust.runtime.workspace import HostArray, slices


def extremes(
    tasks: Tasks, rows: HostArray, starts: HostArray, stops: HostArray, greatest: bool
) -> tuple[HostArray, HostArray]:
    worst, improves, pick = (-np.inf, np.greater, np.argmax) if greatest else (np.inf, np.less, np.argmin)

    def blank(length: int) -> tuple[HostArray, HostArray]:
        return np.full(length, worst), np.zeros(length, np.int64)

    def keep_better(best: tuple[HostArray, HostArray], part: slice, values: HostArray, columns: HostArray) -> None:
        is_better = improves(values, best[0][part])
        np.copyto(best[0][part], values, where=is_better)
        np.copyto(best[1][part], columns, where=is_better)

    def pieces() -> Iterator[Piece]:
        cuts = run_cuts(stops)
        for shared, columns in shared_runs(cuts, starts[cuts[:-1]], stops[cuts[:-1]], tasks.side):
            for down in slices(shared[-1] - shared[0], tasks.side):
                requests = slice(shared[0] + down.start, shared[0] + down.stop)
                needed = columns[columns.searchsorted(starts[requests.start]) :]
                for across in slices(len(needed), tasks.side):
                    yield Piece(rows[requests], needed[across], requests)

    def work(piece: Piece) -> tuple[HostArray, HostArray]:
        first, last = piece.columns.searchsorted(starts[piece.note]), piece.columns.searchsorted(stops[piece.note])
        is_one_run = stops[piece.note.start] == stops[piece.note.stop - 1]
        accuracy = Accuracy.ROW_MEANS if greatest and is_one_run else Accuracy.PAIRS
        patch = patch_of(tasks.scratch, tasks.points, piece.rows, tasks.points, piece.columns, accuracy)
        best = blank(len(piece.rows))
        for down in patch.row_tiles:
            everyone = np.arange(down.stop - down.start)
            for across in patch.column_tiles:
                if across.stop <= first[down.start] or across.start >= last[down.stop - 1]:
                    continue
                tile = patch.rootless(down, across)
                if across.start < first[down.stop - 1]:
                    np.copyto(tile, worst, where=np.arange(across.start, across.stop) < first[down, None])
                if across.stop > last[down.start]:
                    np.copyto(tile, worst, where=np.arange(across.start, across.stop) >= last[down, None])
                places = pick(tile, axis=1)
                keep_better(best, down, tile[everyone, places], piece.columns[across][places])
        return best

    result = blank(len(rows))
    for piece, found in tasks.run(work, pieces()):
        keep_better(result, piece.note, *found)
    return result
