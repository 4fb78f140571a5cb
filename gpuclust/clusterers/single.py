"""Single linkage, whose merges are the edges of the spanning tree."""

import numpy as np

from gpuclust.backends.graph import Graph
from gpuclust.clusterers.merges import tree_from_merges
from gpuclust.engine.neighborhood import Neighborhood
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.points import FLOAT64
from gpuclust.runtime.workspace import HostArray

# Up to this many ordered pairs times features, a spanning tree spends most of its time in Python.
SMALL_SINGLE_TERMS = 5e7
# A pair costs SciPy about this many features besides its own.
PAIR_TERMS = 30


def _by_spanning_tree(neighborhood: Neighborhood) -> HostArray:
    space, tree = neighborhood.space, neighborhood.tree()
    ties = Graph(np.arange(len(space)), space.ranks).ties(tree.rows, tree.columns, tree.distances)
    tree = tree.take(np.lexsort([*ties[::-1], tree.weights]))
    originals, ones, others = (space.firsts[each] for each in (space.of_rows, tree.rows, tree.columns))
    return tree_from_merges(originals, ones, others, space.restore(tree.weights))


def _build_small_tree(dataset: Dataset) -> HostArray | None:
    """By SciPy, from all pairs. None if that would be slower, or if heights tie, which SciPy breaks by row order."""
    points, n = dataset.points(dataset.metric), len(dataset)
    is_small = n * n * (points.n_features + PAIR_TERMS) < SMALL_SINGLE_TERMS and isinstance(points.values, np.ndarray)
    if not (is_small and points.form.sums_squares) or points.resolution:
        return None
    # Rows with equal sums are mostly duplicates or on a grid, and so tie.
    if len(np.unique(points.values.sum(axis=1, dtype=FLOAT64))) < n:
        return None
    from scipy.cluster.hierarchy import single
    from scipy.spatial.distance import pdist

    tree = single(pdist(points.values.astype(FLOAT64, copy=False), "sqeuclidean"))
    if (np.diff(tree[:, 2], prepend=0) == 0).any():
        return None
    tree[:, 2] = points.restore(points.form.rooted(tree[:, 2]))
    return tree


def single_tree(dataset: Dataset) -> HostArray:
    return _by_spanning_tree(dataset.neighborhood) if (tree := _build_small_tree(dataset)) is None else tree
