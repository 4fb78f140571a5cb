"""Ward's cost of merging two clusters, and each cluster's cheapest partner.

Tiles of lower bounds leave a few candidates, and only those are measured.
"""

import numpy as np

from gpuclust.backends.cpu.differences import by_differences
from gpuclust.backends.cpu.lifted import Frame, centred
from gpuclust.backends.cpu.patch import Scratch
from gpuclust.backends.graph import BLOCK_ENTRIES
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32
from gpuclust.inputs.rows import middle_of
from gpuclust.runtime.workspace import HostArray, Workspace, slices

# Larger tiles leave the cache; smaller ones spend their time in Python, holding the GIL.
TILE_ENTRIES, BLOCK_ROWS = 2**20, 512
# A block first meets the places this near its own, which shows how far along the first feature it must look.
NEAR_COLUMNS = 128
# Fewer multiplications than this do not repay the journey to a thread.
THREADED_TERMS = 5e7
# With this share of candidates, a tile of differences is cheaper than measuring them.
CROWD = 0.02
# Covers the rounding of a bound as it is divided by the sizes.
MARGIN = 1e-6
# Covers the rounding of two centroids, as a share of their distance from where they are measured.
ROUNDING = 1e-15
# Squares are scaled near the top of float32. Times the rows of a cluster, they must first come down by this much.
HEADROOM = 2.0**32


class Centres:
    """Clusters by their sizes and centroids. A centroid is a row plus a shift, and so is accurate far from the origin.

    A merged cluster keeps the place of one of its halves. The other's place is dead.
    """

    def __init__(self, workspace: Workspace, values: HostArray, sizes: HostArray) -> None:
        self._workspace, self._scratch = workspace, Scratch(workspace.most_entries)
        self._anchors, self._shifts, self._shares = values, np.zeros(values.shape), 1 / sizes
        offsets, norms = centred(values, centre := middle_of(values, 64))
        self._frame = Frame.holding(centre, norms.max())
        self._columns = self._frame.columns(offsets, norms)

    def keep(self, places: HostArray) -> None:
        self._anchors, self._shifts = self._anchors[places], self._shifts[places]
        self._shares, self._columns = self._shares[places], self._columns[places]

    def _gaps(self, ones: HostArray, others: HostArray) -> HostArray:
        gaps = self._anchors.take(others, axis=0) - self._anchors.take(ones, axis=0)
        gaps += self._shifts.take(others, axis=0) - self._shifts.take(ones, axis=0)
        return gaps

    def _centred(self, places: HostArray | slice) -> tuple[HostArray, HostArray]:
        offsets = (self._anchors[places] - self._frame.centre) + self._shifts[places]
        return offsets, np.vecdot(offsets, offsets)

    def merge(self, ones: HostArray, dying: HostArray) -> None:
        share = self._shares[ones] / (self._shares[ones] + self._shares[dying])
        self._shifts[ones] += share[:, None] * self._gaps(ones, dying)
        self._shares[ones] = share * self._shares[dying]
        self._columns[ones] = self._frame.columns(*self._centred(ones))
        self._columns[dying, -1] = np.inf

    def costs(self, ones: HostArray, others: HostArray) -> HostArray:
        """The rise in inertia. It has the same bits from either side."""
        squares = np.empty(len(ones))
        for part in slices(len(ones), BLOCK_ENTRIES // self._anchors.shape[1]):
            self._workspace.stop_if_cancelled()
            squares[part] = Form.SQUARED.lengths(np, self._gaps(ones[part], others[part]))
        return squares / (self._shares[ones] + self._shares[others])

    def compute_costs_to_unions(self, clusters: HostArray, lefts: HostArray, rights: HostArray) -> HostArray:
        """Return the cost of merging each of ``clusters`` with the union of the matching left and right cluster."""
        fractions = self._shares[lefts] / (self._shares[lefts] + self._shares[rights])
        differences = self._gaps(clusters, lefts) + fractions[:, None] * self._gaps(lefts, rights)
        return np.vecdot(differences, differences) / (self._shares[clusters] + fractions * self._shares[rights])

    def rough_bounds(self, rows: HostArray, columns: slice, excluded: list[HostArray]) -> tuple[HostArray, float]:
        """Lower bounds on the costs, and their unit. They are infinite for dead places and each row's ``excluded``."""
        shape, lifted = (len(rows), columns.stop - columns.start), self._frame.rows(self._columns.take(rows, axis=0))
        tile = np.matmul(lifted, self._columns[columns].T, out=self._scratch.get("tile", shape, FLOAT32))
        for clusters in excluded:
            (in_tile,) = ((clusters >= columns.start) & (clusters < columns.stop)).nonzero()
            tile[in_tile, clusters[in_tile] - columns.start] = np.inf
        down, across = ((HEADROOM * self._shares[each]).astype(FLOAT32) for each in (rows, columns))
        tile /= np.add(down[:, None], across, out=self._scratch.get("wide", shape, FLOAT32))
        return tile, self._frame.unit * HEADROOM

    def fine_bounds(self, rows: HostArray, columns: slice) -> HostArray:
        """For clusters too close for float32. The centroids are rounded to their distance from the centre."""
        down, norms = self._centred(rows)
        lengths = np.sqrt(by_differences(down, self._centred(columns)[0], Form.SQUARED))
        return (lengths - ROUNDING * np.sqrt(norms)[:, None]).clip(0) ** 2 / (
            self._shares[rows, None] + self._shares[columns]
        )

    def cheapest(self, rows: HostArray, excluded: HostArray | None = None) -> tuple[HostArray, HostArray]:
        """For each of the ascending ``rows``, its cheapest living partner other than ``excluded``, and that cost."""
        (m, width), entries = self._columns.shape, min(TILE_ENTRIES, self._scratch.tile_side**2)
        # Places go roughly by the first feature: its most up to each place, and its least from there on.
        along = self._anchors[:, 0] + self._shifts[:, 0]
        highest, lowest = np.maximum.accumulate(along), np.minimum.accumulate(along[::-1])[::-1]

        def work(block: slice) -> tuple[HostArray, HostArray]:
            some = rows[block]
            search = _Search(self, some, [some] if excluded is None else [some, excluded[block]])

            def show(start: int, stop: int) -> None:
                for part in slices(stop - start, entries // len(some)):
                    self._workspace.stop_if_cancelled()
                    search.show(slice(start + part.start, start + part.stop))

            margin = NEAR_COLUMNS if len(some) * m > entries else m
            start, stop = max(0, some[0] - margin), min(m, some[-1] + 1 + margin)
            show(start, stop)
            reach = (1 + MARGIN) * np.sqrt(search.costs * (self._shares[some] + 1)) + ROUNDING * np.abs(along[some])
            show(min(start, highest.searchsorted((along[some] - reach).min())), start)
            show(stop, max(stop, lowest.searchsorted((along[some] + reach).max(), "right")))
            return search.partners, search.costs

        count = self._workspace.workers if len(rows) * m * (width + 16) > THREADED_TERMS else 1
        blocks = slices(len(rows), min(BLOCK_ROWS, -(-len(rows) // count)))
        partners, costs = map(
            np.concatenate, zip(*(self._workspace.map if count > 1 else map)(work, blocks), strict=True)
        )
        return partners, costs


class _Search:
    """The cheapest partners of a few rows, among the columns that it is shown."""

    def __init__(self, centres: Centres, rows: HostArray, excluded: list[HostArray]) -> None:
        self._excluded = excluded
        self._centres, self._rows, self.partners, self.costs = centres, rows, rows.copy(), np.full(len(rows), np.inf)

    def _offer(self, down: HostArray, others: HostArray, found: HostArray) -> None:
        """Among ties, the XOR of the places decides. Unlike the least place, it pairs off a whole grid at once."""
        ones, best = self._rows[down], self.costs[down]
        is_better = (found < best) | ((found == best) & ((ones ^ others) < (ones ^ self.partners[down])))
        self.partners[down[is_better]], self.costs[down[is_better]] = others[is_better], found[is_better]

    def _limits(self, down: HostArray, unit: float) -> HostArray:
        """They are finite, so that no dead place is within them."""
        return np.minimum(self.costs[down] * ((1 + MARGIN) / unit), np.finfo(np.float64).max)

    def _sift(self, down: HostArray, tile: HostArray, unit: float, start: int) -> tuple[HostArray, HostArray]:
        """Measure each row's least bound. Give the rows that have further candidates, and which columns those are."""
        least = tile.argmin(axis=1)
        (lines,) = (tile[np.arange(len(tile)), least] <= self._limits(down, unit)).nonzero()
        down, least = down[lines], least[lines]
        self._offer(down, start + least, self._centres.costs(self._rows[down], start + least))
        tile[lines, least] = np.inf
        tile, limits = tile if len(lines) == len(tile) else tile[lines], self._limits(down, unit)
        (lines,) = (tile.min(axis=1) <= limits).nonzero()
        return down[lines], tile[lines] <= limits[lines, None]

    def show(self, columns: slice) -> None:
        centres, rows = self._centres, self._rows
        tile, unit = centres.rough_bounds(rows, columns, self._excluded)
        down, is_candidate = self._sift(np.arange(len(rows)), tile, unit, columns.start)
        if not len(down):
            return
        if np.count_nonzero(is_candidate) > CROWD * is_candidate.size + 4 * len(down):
            tile = np.where(is_candidate, centres.fine_bounds(rows[down], columns), np.inf)
            down, is_candidate = self._sift(down, tile, 1.0, columns.start)
        lines, others = np.divmod(np.flatnonzero(is_candidate), is_candidate.shape[1])
        ones, others = rows[down[lines]], others + columns.start
        order = np.lexsort([ones ^ others, found := centres.costs(ones, others), lines])
        firsts = order[np.diff(lines, prepend=-1) > 0]
        self._offer(down[lines[firsts]], others[firsts], found[firsts])
