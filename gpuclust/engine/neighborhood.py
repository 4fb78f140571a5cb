"""One table's neighbours and spanning trees, each found once for all who ask."""

from gpuclust.backends.base import Backend
from gpuclust.backends.graph import Neighbors
from gpuclust.engine.neighbors import kth_distances, nearest_neighbors
from gpuclust.engine.space import Space
from gpuclust.engine.spanning_tree import Edges, spanning_forest
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import HostArray

# Neighbours listed beyond those that decide a core distance. More spare the tree more searches, and cost more to list.
SPARE_NEIGHBORS = 8


class Neighborhood:
    """Its methods are called inside ``with backend:``. Ask for the largest ``k`` first."""

    def __init__(self, backend: Backend, points: Points) -> None:
        self.space = Space(backend, points)
        self._lists, self._count = Neighbors.none(len(self.space), 0, backend.xp), 0

    def lists(self, k: int) -> Neighbors:
        """On the backend's device."""
        if k + SPARE_NEIGHBORS > self._count:
            self._count = k + SPARE_NEIGHBORS
            self._lists = nearest_neighbors(self.space, self._count)
        return self._lists

    def cores(self, k: int) -> HostArray:
        """Each point's distance to the ``k``-th other row."""
        return kth_distances(self.space, self.lists(k), k)

    def tree(self, k: int = 0) -> Edges:
        """Under mutual reachability with those core distances, which must be finite."""
        lists = Neighbors(*(each[:, : k + SPARE_NEIGHBORS] for each in self.lists(k)))
        return spanning_forest(self.space, self.cores(k) if k else None, lists)
