"""One pass over the distances that serves several labelings: each tile is added up for the clusters of all of them.

Columns on which the labelings all agree form a *cell*. Where cells are few, as for the cuts of one tree, a tile is
first added up by cell, and clusters are then sums of cells.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Backend, Tally
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import Array, HostArray, slices

# A tile has this many columns for each row. Wider ones spend less on adding into the rows' totals.
ASPECT = 8
# A tile, and a block's totals, may hold this many times the entries of a block, having no temporaries of their size.
TILE_SHARE, TOTALS_SHARE = 8, 2
# Under this many rows in a block, preparing the columns costs more than their distances.
FEWEST_ROWS = 128


def _tile_rows(backend: Backend) -> int:
    return max(1, math.isqrt(TILE_SHARE * min(backend.most_entries, backend.preferred_entries) // ASPECT))


def _block_rows(backend: Backend, n_clusters: int) -> int:
    return max(1, min(_tile_rows(backend), TOTALS_SHARE * backend.most_entries // n_clusters))


def _additions(n_labelings: int, n_cells: int, n_columns: int) -> tuple[int, int]:
    """For one row, directly and by way of cells. Sums of cells are float64, and count twice."""
    return n_labelings * n_columns, n_columns + 2 * n_labelings * n_cells


def cluster_sums_ns(backend: Backend, points: Points, n_labelings: int, n_cells: int, n_clusters: int) -> float:
    """What the pass costs for all rows."""
    costs, n, rows = backend.costs(points), len(points), _block_rows(backend, n_clusters)
    addition = costs.entry * points.precision.itemsize / 16
    distances = n * (costs.pair * (1 + FEWEST_ROWS / 2 / rows) + 4 * addition)
    tiles = -(-n // (ASPECT * _tile_rows(backend)))
    totals = (8 * n_clusters + 4 * tiles * min(n_clusters, n_labelings * n_cells / tiles)) * costs.entry
    calls = -(-n // rows) * (8 * tiles + 20) * costs.call
    return n * (distances + addition * min(_additions(n_labelings, n_cells, n)) + totals) + calls


class _Strip(NamedTuple):
    """Some columns, and how a tile of them is added up."""

    columns: slice
    tallies: list[Tally]
    clusters: Array
    """Those that the last tally gives sums for."""


class ClusterSums:
    """Clusters are numbered through all labelings. Each labeling has one more number after its own, for its noise."""

    def __init__(
        self, backend: Backend, points: Points, codes: Sequence[HostArray], sizes: Sequence[HostArray]
    ) -> None:
        """It is fastest with the points in order of cell."""
        self._backend, self._points, self._codes = backend, replace(points, unit=1.0), codes
        self._firsts = np.cumsum([0, *(len(each) + 1 for each in sizes)])
        self.cuts = backend.asarray(self._firsts)
        self.sizes = backend.asarray(np.concatenate([np.append(each, 0) for each in sizes]))
        """Of each cluster, and 0 for noise."""
        self._strips = [self._strip(part) for part in slices(len(points), ASPECT * _tile_rows(backend))]

    def _numbers(self, rows: slice | HostArray) -> HostArray:
        """Labelings by rows."""
        return np.stack([codes[rows] for codes in self._codes]).astype(np.int64) + self._firsts[:-1, None]

    def _strip(self, columns: slice) -> _Strip:
        backend, place = self._backend, self._backend.asarray
        numbers, tallies = self._numbers(columns), []
        width = numbers.shape[1]
        heads = np.flatnonzero(np.append(True, (numbers[:, 1:] != numbers[:, :-1]).any(axis=0)))
        directly, by_cells = _additions(len(numbers), len(heads), width)
        if by_cells < directly:
            tallies.append(backend.tally(place(np.append(heads, width)), backend.xp.arange(width)))
            numbers = numbers[:, heads]
        order = np.argsort(numbers, axis=None, kind="stable")
        clusters, starts = np.unique(numbers.reshape(-1)[order], return_index=True)
        tallies.append(backend.tally(place(np.append(starts, len(order))), place(order % numbers.shape[1])))
        return _Strip(columns, tallies, place(clusters))

    def by_blocks[Result](
        self, summarise: Callable[[Array, Array, Array], Result], rows: HostArray | None = None
    ) -> Iterator[Result]:
        """Call ``summarise`` for each block of ``rows``, or of all rows.

        It gets labelings by rows of each row's own cluster, the same of its sum of distances there, and clusters by
        rows of mean distances, with infinity for a row's own clusters and for noise.
        """
        backend, xp = self._backend, self._backend.xp
        count = len(self._points if rows is None else rows)

        def work(block: slice) -> Result:
            some = block if rows is None else rows[block]
            points = self._points.take(block if rows is None else backend.asarray(some))
            totals = xp.zeros((len(self.sizes), len(points)))
            for strip in self._strips:
                sums = backend.tile(self._points.take(strip.columns), points)
                for tally in strip.tallies:
                    sums = tally(sums)
                totals[strip.clusters] += sums
            own = backend.asarray(self._numbers(some)), xp.arange(len(points))
            own_sums = totals[own]
            totals /= self.sizes[:, None]
            totals[own] = totals[self.cuts[1:] - 1] = xp.inf
            return summarise(own[0], own_sums, totals)

        in_parallel = max(FEWEST_ROWS, -(-count // backend.workers))
        blocks = slices(count, min(in_parallel, _block_rows(backend, len(self.sizes))))
        for result in backend.map(work, blocks):
            backend.progress.advance(0)  # The tiles have been counted, perhaps by other threads.
            yield result
