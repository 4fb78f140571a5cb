"""Distance sums from chosen rows to chosen groups, sharing the pairs that two requests have in common."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from gpuclust.backends.cpu.patch_sums import patch_sums
from gpuclust.backends.cpu.tasks import PATCH_NS, Piece, Tasks, row_ns, run_cuts, shared_runs
from gpuclust.runtime.workspace import HostArray


class _Targets(NamedTuple):
    """The requests that a piece's sums go to."""

    of_rows: HostArray
    of_columns: HostArray | None = None
    wanted: HostArray | None = None
    """Where the columns hold several groups: which one each row wants, and which one each column is in."""
    column_groups: HostArray | None = None


def _mutual_runs(tasks: Tasks, offsets: HostArray, rows: HostArray, groups: HostArray) -> list[tuple[slice, slice]]:
    """Pairs of runs, rows of A that want B and rows of B that want A, whose shared pairs repay more patches."""
    sizes = np.diff(offsets)
    homes = np.repeat(np.arange(len(sizes)), sizes)[rows]
    cuts = run_cuts(groups * len(sizes) + homes)
    wanted, home, counts = groups[cuts[:-1]], homes[cuts[:-1]], np.diff(cuts)
    mirror = np.minimum((wanted * len(sizes) + home).searchsorted(home * len(sizes) + wanted), len(counts) - 1)
    is_mutual = (wanted[mirror] == home) & (home[mirror] == wanted) & (wanted <= home)

    saved = counts * counts[mirror] * tasks.pair_ns * np.where(wanted == home, 0.4, 0.9)
    patches = 1 + (counts < sizes[home]) + (counts[mirror] < sizes[wanted])
    extra_rows = np.where(patches == 1, 0, sizes[wanted] + sizes[home])
    chosen = np.flatnonzero(is_mutual & (saved > 2 * patches * PATCH_NS + extra_rows * row_ns(tasks.points)))
    return [(slice(*cuts[run : run + 2]), slice(*cuts[mirror[run] : mirror[run] + 2])) for run in chosen]


def _one_way(tasks: Tasks, rows: HostArray, requests: HostArray, columns: HostArray) -> Iterator[Piece]:
    for down, some_rows, _, some_columns in tasks.grid(rows[requests], columns):
        yield Piece(some_rows, some_columns, _Targets(requests[down]))


def _mutual_pieces(
    tasks: Tasks, offsets: HostArray, rows: HostArray, groups: HostArray, first: slice, second: slice
) -> Iterator[Piece]:
    """The two runs against each other, then each against the rest of the group that it wants."""
    ones, others = np.arange(first.start, first.stop), np.arange(second.start, second.stop)
    left = rows[first]
    right = left if first == second else rows[second]
    for down, some_rows, across, some_columns in tasks.grid(left, right):
        yield Piece(some_rows, some_columns, _Targets(ones[down], others[across]), is_mirrored=True)
    for requests, done in [(ones, right), (others, left)][: 1 if first == second else 2]:
        start, stop = offsets[groups[requests[0]] :][:2]
        is_left = np.ones(stop - start, bool)
        is_left[done - start] = False
        yield from _one_way(tasks, rows, requests, start + np.flatnonzero(is_left))


def _plain_pieces(
    tasks: Tasks, offsets: HostArray, rows: HostArray, groups: HostArray, requests: HostArray
) -> Iterator[Piece]:
    if not len(requests):
        return
    cuts = run_cuts(groups[requests])
    wanted = groups[requests[cuts[:-1]]]
    for shared, columns in shared_runs(cuts, offsets[wanted], offsets[wanted + 1], tasks.side):
        some = requests[shared[0] : shared[-1]]
        if len(shared) == 2:
            yield from _one_way(tasks, rows, some, columns)
        else:
            firsts = offsets[groups[requests[shared[:-1]]]]
            local = np.repeat(np.arange(len(firsts)), np.diff(shared))
            yield Piece(rows[some], columns, _Targets(some, None, local, firsts.searchsorted(columns, "right") - 1))


def sums(tasks: Tasks, offsets: HostArray, rows: HostArray, groups: HostArray) -> HostArray:
    mutual = _mutual_runs(tasks, offsets, rows, groups)
    is_plain = np.ones(len(rows), bool)
    for run in chain.from_iterable(mutual):
        is_plain[run] = False
    pieces = chain(
        chain.from_iterable(_mutual_pieces(tasks, offsets, rows, groups, *runs) for runs in mutual),
        _plain_pieces(tasks, offsets, rows, groups, np.flatnonzero(is_plain)),
    )

    totals = np.zeros(len(rows))
    for piece, (along, down) in tasks.run(lambda each: patch_sums(tasks, each, None, each.note.column_groups), pieces):
        targets: _Targets = piece.note
        totals[targets.of_rows] += (
            along[0] if targets.wanted is None else along[targets.wanted, np.arange(len(piece.rows))]
        )
        if down is not None:
            totals[targets.of_columns] += down[0]
    return totals
