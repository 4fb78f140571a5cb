"""When labelings share the search for their closest pairs and diameters.

Bounds may rule out nearly every pair or none, and only a search shows which. So labelings are searched alone, until
what the last one cost makes a shared search cheaper for those still to come.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from gpuclust.engine.cell_extremes import CellExtremes
from gpuclust.engine.cells import refinements
from gpuclust.engine.clusters import Clusters, Link
from gpuclust.engine.extreme_pairs import ExtremePairs, listing_ns
from gpuclust.inputs.labels import Labeling

# A search alone measures rows against centroids about this many times.
GAP_PASSES = 3
# Later labelings usually have more clusters and cost less, so sharing must promise this many times its cost.
CAUTION = 2
# With fewer rows in the average cell, or more cells, keeping track of them costs more than their distances.
LEAST_CELL_ROWS, MOST_CELLS = 100, 1024


class SharedLinks:
    def __init__(self, n_workers: int = 1) -> None:
        """Each of several workers would repeat a shared search, and would gain only for its own labelings."""
        self._n_workers = n_workers
        self._links: dict[tuple[Labeling, bool], Link | None] = {}
        self._is_listed = False

    def known(self, labeling: Labeling, greatest: bool) -> Link | None:
        """The diameter if ``greatest``, or else the closest pair."""
        return self._links.get((labeling, greatest))

    def tell(self, labeling: Labeling, greatest: bool, link: Link) -> None:
        self._links[labeling, greatest] = link

    def _learn(self, source: CellExtremes | ExtremePairs, labelings: Sequence[Labeling]) -> None:
        self._links |= {search: source.link(*search) for search in product(labelings, (False, True))}

    def consider(self, searched: Clusters, coming: Sequence[Labeling]) -> None:
        """Call this after the searches of one labeling. None of those ``coming`` is degenerate."""
        backend, points, n = searched.backend, searched.source, len(searched.source)
        alone_ns = (
            searched.searched_pairs * searched.costs.pair + GAP_PASSES * searched.gaps_ns()
        ) / self._n_workers**2
        pass_ns = CAUTION * listing_ns(backend, points)
        if not searched.searched_pairs or len(coming) * alone_ns < pass_ns:
            return
        coming = [each for each in coming if not (self.known(each, False) and self.known(each, True))]
        coming.sort(key=lambda each: each.n_clusters)
        count, cells = 0, np.empty(0)
        for n_cells, finer in refinements(coming, n):
            if n_cells > min(n // LEAST_CELL_ROWS, MOST_CELLS):
                break
            count, cells = count + 1, finer
        if count * alone_ns > 2 * pass_ns:
            self._learn(CellExtremes(backend, points, cells), coming[:count])
        elif not self._is_listed and len(coming) * alone_ns > pass_ns:
            self._is_listed = True
            self._learn(ExtremePairs(backend, points), coming)
