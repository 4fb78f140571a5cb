"""Hierarchical methods: one tree, cut into a number of clusters or at a height."""

import math
from collections.abc import Sequence

import numpy as np

from gpuclust.clusterers.linkage import refuse_unfit, tree_of
from gpuclust.clusterers.method import Axes, Family, Fit, Fits, Method, Params, default_ks
from gpuclust.engine.components import components
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.errors import counted
from gpuclust.inputs.labels import read_labeling
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.tables import Table
from gpuclust.inputs.weights import refuse_weights
from gpuclust.runtime.config import check_count, check_distance
from gpuclust.runtime.workspace import HostArray


def _cuts(tree: HostArray, ks: set[int]) -> dict[int, HostArray]:
    """The labels after all but the last k - 1 merges, numbered by first row. Each cut goes on from the finer one."""
    n, children = len(tree) + 1, tree[:, :2].astype(np.int64)
    labels, done, cuts = np.arange(2 * n - 1), 0, {}
    for k in sorted(ks, reverse=True):
        parents = labels[n + done : 2 * n - k].repeat(2)
        labels = components(int(labels.max()) + 1, labels[children[done : n - k].ravel()], parents)[labels]
        cuts[k], done = labels[:n].astype(np.min_scalar_type(k)), n - k
    return cuts


class Tree(Method):
    keys = main_keys = ("k", "height")
    family, shares_work = Family.TREE, True

    def __init__(self, name: str) -> None:
        self.name = name

    def complete(self, axes: Axes, table: Table, metric: Metric) -> Axes:
        refuse_weights(table.weights, self.name)
        refuse_unfit(self.name, table)
        return {
            key: [
                check_count(key, each, 1) if key == "k" else check_distance(key, each, may_be_zero=True)
                for each in values
            ]
            for key, values in (axes or {"k": default_ks(len(table))}).items()
        }

    def grid(self, axes: Axes, dataset: Dataset) -> list[Params]:
        """Either key settles a cut, so they are not combined."""
        return [{key: value} for key, values in axes.items() for value in values]

    def fit(self, dataset: Dataset, grid: Sequence[Params], seed: int) -> Fits:
        n, tree = len(dataset), tree_of(dataset, self.name)
        heights = tree[:, 2]
        ks = [each["k"] if "k" in each else n - int(heights.searchsorted(each["height"], "right")) for each in grid]
        cuts, jumps = _cuts(tree, {min(k, n) for k in ks}), np.diff(heights, prepend=math.nan, append=math.nan)
        for place, k in enumerate(ks):
            facts = {"height_jump": float(jumps[max(0, n - k)]), "tree_height": float(heights[-1])}
            note = f"X has only {counted(n, 'row')}" if k > n else ""
            yield place, Fit(read_labeling(cuts[min(k, n)].astype(np.int32), None), note, facts, tree)
