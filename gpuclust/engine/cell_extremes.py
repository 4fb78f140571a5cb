"""The least and greatest distance between every two cells, from which labelings read their closest and widest."""

from functools import cache

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.engine.clusters import Clusters, Link
from gpuclust.inputs.labels import Labeling
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import HostArray, slices, to_host


class CellExtremes:
    def __init__(self, backend: Backend, points: Points, cells: HostArray) -> None:
        order, offsets = np.argsort(cells, kind="stable"), np.append(0, np.bincount(cells).cumsum())
        self._cells, self._firsts = Clusters(backend, points, offsets, order), order[offsets[:-1]]
        self._later, self._earlier = np.tril_indices(self._cells.k)
        backend.progress.begin("Extremes between cells", len(points) ** 2)
        self._tables = {greatest: self._table(greatest) for greatest in (False, True)}
        self._distance = cache(self._measure)

    def _table(self, greatest: bool) -> HostArray:
        """For each cell, with each cell up to itself."""
        cells, backend, xp, parts = self._cells, self._cells.backend, self._cells.xp, []
        for some in slices(cells.k, cells.most_requests // cells.n):
            ends = np.append(0, cells.offsets[1:][some].cumsum())
            steps, placed_ends = xp.arange(int(ends[-1])), backend.asarray(ends)
            local = backend.owners(placed_ends, len(steps))
            ranges = steps - placed_ends[local], cells.cuts[some.start + local], cells.cuts[some.start + local + 1]
            distances, _ = backend.extremes(cells.points, *ranges, greatest)
            pairs = slice(*self._later.searchsorted([some.start, some.stop]))
            cuts = np.append(ends[self._later[pairs] - some.start] + cells.offsets[self._earlier[pairs]], ends[-1])
            parts.append(to_host(backend.reduce_ranges(distances, backend.asarray(cuts), "max" if greatest else "min")))
        return np.concatenate(parts)

    def _measure(self, pair: int, greatest: bool) -> float:
        xp, offsets, earlier, later = self._cells.xp, self._cells.offsets, self._earlier[pair], self._later[pair]
        rows = xp.arange(*offsets[earlier : earlier + 2].tolist())
        starts, stops = (xp.full(len(rows), end) for end in offsets[later : later + 2].tolist())
        return self._cells.extreme_link(None, rows, starts, stops, greatest).distance

    def link(self, labeling: Labeling, greatest: bool) -> Link | None:
        """The diameter if ``greatest``, or else the closest pair, of a labeling that splits no cell."""
        ones, others = (labeling.codes[self._firsts[cells]] for cells in (self._earlier, self._later))
        pairs = np.flatnonzero(labeling.links(ones, others, together=greatest))
        best = int(pairs[(np.argmax if greatest else np.argmin)(self._tables[greatest][pairs])])
        return Link(self._distance(best, greatest), *sorted((int(ones[best]), int(others[best]))))
