"""Which labelings share a pass over the distances, and which are pruned alone. Few clusters favour sharing."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.engine.cells import refinements
from gpuclust.engine.cluster_sums import cluster_sums_ns
from gpuclust.engine.clusters import Clusters, Scored
from gpuclust.engine.mean_distances import cheapest_route, dense_pass_ns
from gpuclust.engine.pruning import BOUNDS_CALLS
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import Labeling
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import HostArray

# What a shared pass keeps for each cell of each labeling.
BYTES_PER_MEMBER = 24
# Sorting the points and finding centroids and shapes takes about this many passes over them.
SETUP_PASSES = 12


def _alone_ns(backend: Backend, points: Points, labelings: Sequence[Labeling]) -> HostArray:
    """Pricing a route costs a good part of running it, so the middle labeling is priced and stands for the others."""
    partition = labelings[len(labelings) // 2].partition()
    probe = Clusters(backend, points, partition.offsets, partition.clustered)
    route, costs = cheapest_route(probe, Scored(probe)), probe.costs
    own_pairs = np.array([float(np.square(each.sizes).sum()) for each in labelings])
    # Smaller clusters are pruned a little less well.
    scales = (own_pairs / own_pairs[len(labelings) // 2]) ** 0.8 if route.is_pruned else np.ones(len(labelings))
    setup = SETUP_PASSES * len(points) * points.width * costs.entry + BOUNDS_CALLS * costs.call / 10
    return np.minimum(route.ns * scales, dense_pass_ns(probe)) + setup


def _best_count(backend: Backend, points: Points, labelings: Sequence[Labeling], alone_ns: HostArray) -> int:
    """How many of the first labelings gain most by sharing, which may be none."""
    n_clusters, best_count, best_gain = 0, 0, 0.0
    for count, (n_cells, _) in enumerate(refinements(labelings, len(points)), 1):
        n_clusters += labelings[count - 1].n_clusters + 1
        shared_ns = cluster_sums_ns(backend, points, count, n_cells, n_clusters)
        if count * n_cells * BYTES_PER_MEMBER > backend.memory or shared_ns > alone_ns.sum() - best_gain:
            break
        if (gain := alone_ns[:count].sum() - shared_ns) > best_gain and count > 1:
            best_count, best_gain = count, gain
    return best_count


def teams(backend: Backend, points: Points, labelings: Sequence[Labeling]) -> Iterator[list[int]]:
    """The positions of each team's members. A labeling that is in none of them is cheaper alone."""
    waiting = [place for place, each in enumerate(labelings) if not each.is_degenerate]
    waiting.sort(key=lambda place: labelings[place].n_clusters)
    if len(waiting) < 3 or points.form is Form.SQUARED or points.weights is not None or points.resolution:
        return
    alone_ns = _alone_ns(backend, points, [labelings[place] for place in waiting])
    while count := _best_count(backend, points, [labelings[place] for place in waiting], alone_ns):
        yield waiting[:count]
        waiting, alone_ns = waiting[count:], alone_ns[count:]


def by_cells(team: Sequence[Labeling]) -> HostArray:
    """The rows, cell after cell."""
    ((_, cells),) = deque(refinements(team, len(team[0].codes)), maxlen=1)
    return np.argsort(cells, kind="stable")
