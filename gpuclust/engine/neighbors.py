"""Each point's nearest neighbours."""

import numpy as np

from gpuclust.backends.graph import Neighbors, exact_distances
from gpuclust.engine.clusters import MARGIN
from gpuclust.engine.search import search
from gpuclust.engine.space import Space
from gpuclust.inputs.forms import Form
from gpuclust.runtime.memory import gibibytes, too_little_for
from gpuclust.runtime.workspace import HostArray, slices, to_host

# Up to this many features, a k-d tree is faster on the CPU than tiles are.
TREE_FEATURES = 5
TREE_ROWS = 4096
# A list's entry, and the edges that a tree makes of it.
BYTES_PER_NEIGHBOR = 96
POWERS = {Form.SQUARED: 2, Form.MANHATTAN: 1, Form.CHEBYSHEV: np.inf}


def _by_tree(space: Space, result: Neighbors, limits: HostArray) -> HostArray:
    """Fill in ``result``. Return the rows whose last neighbour is too near a tie for the tree's rounding."""
    from scipy.spatial import KDTree

    tree, count = KDTree(space.values, balanced_tree=False), result.columns.shape[1]

    def work(block: slice) -> HostArray:
        rows = np.arange(block.start, block.stop)
        columns = tree.query(space.values[block], count + 2, p=POWERS[space.form])[1][:, 1:]
        distances = exact_distances(space.values, space.form, rows.repeat(count + 1), columns.ravel())
        distances = distances.reshape(columns.shape)
        result.put(block, Neighbors(columns[:, :-1], distances[:, :-1]))
        limits[block] = distances.max(axis=1)
        is_clear = (distances[:, -1] > distances[:, -2] * (1 + MARGIN)) & (distances[:, 0] > 0)
        return rows[~is_clear | (distances[:, 1:] < distances[:, :-1]).any(axis=1)]

    at_once = min(TREE_ROWS, space.backend.most_entries // (count + 2))
    return np.concatenate(list(space.backend.map(work, slices(len(space), at_once))))


def refuse_long_lists(n_rows: int, count: int) -> None:
    if (free := too_little_for(BYTES_PER_NEIGHBOR * n_rows * min(count, n_rows))) is not None:
        raise MemoryError(
            f"{count:,} neighbours for each of {n_rows:,} rows do not fit in the {gibibytes(free)} that is free. "
            f"About {free // (BYTES_PER_NEIGHBOR * n_rows):,} would."
        )


def nearest_neighbors(space: Space, count: int) -> Neighbors:
    """The ``count`` nearest other points, or all if there are fewer. Of those tied for the last place, any."""
    xp, n, count = space.backend.xp, len(space), min(count, len(space) - 1)
    result, rows, limits = Neighbors.none(n, count, xp), xp.arange(n), xp.full(n, np.inf)
    if xp is np and space.form in POWERS and space.n_features <= TREE_FEATURES and 0 < count < n - 1:
        rows = _by_tree(space, result, limits)
    if count and len(rows):
        result.put(rows, search(space, space.graph, rows, limits, count)[0])
    space.refuse_unresolved(result.distances[:, :1])
    return result


def kth_distances(space: Space, lists: Neighbors, k: int) -> HostArray:
    """From each point to the ``k``-th other row, with copies counted. It is infinite if there are not that many."""
    n, count = lists.distances.shape
    if n == len(space.of_rows):
        return to_host(lists.distances[:, k - 1].copy()) if 0 < k <= count else np.full(n, np.inf if k else 0.0)
    lists = lists.on_host()
    # Rows passed so far: the point's own copies, then each neighbour's.
    passed = np.column_stack([space.counts - 1, space.counts[lists.columns[:, :k]]]).cumsum(axis=1)
    distances = np.column_stack([np.zeros(n), lists.distances[:, :k], np.full(n, np.inf)])
    return distances[np.arange(n), (passed < k).sum(axis=1)]
