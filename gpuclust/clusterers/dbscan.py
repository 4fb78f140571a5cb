"""DBSCAN for any number of eps, from one spanning tree for each ``min_samples``.

Two core rows within eps of each other have a mutual reachability of at most eps, and no other pair has. So the tree's
edges up to eps join the core rows into their clusters. A border row has so few neighbours that all are in its list.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.clusterers.method import Axes, Family, Fit, Fits, Method, Params, own_noise
from gpuclust.engine.components import components
from gpuclust.engine.neighborhood import Neighborhood
from gpuclust.engine.neighbors import refuse_long_lists
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import read_labeling
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.tables import Table
from gpuclust.inputs.weights import refuse_weights
from gpuclust.runtime.config import check_count, check_distance
from gpuclust.runtime.workspace import HostArray

DEFAULT_MIN_SAMPLES = 5
# The default grid has this many steps on each side of the knee, and reaches at least this factor from it.
STEPS, LEAST_REACH = 6, 1.2
# Up to this many features, scikit-learn itself chooses its k-d tree.
TREE_FEATURES = 15
# Angles and Minkowski distances are rounded even for whole numbers. Within this share of eps, they tie with it.
TIED = 1e-13


def _sorted_k_distances(neighborhood: Neighborhood, min_samples: int) -> HostArray:
    space = neighborhood.space
    cores = neighborhood.cores(min(max(1, min_samples - 1), len(space.of_rows) - 1))
    return np.sort(space.restore(cores[space.of_rows]))


def _telling(curve: HostArray) -> HostArray:
    return curve[(curve > 0) & (curve < np.inf)]


def knee_of(curve: HostArray) -> float | None:
    """On a log scale, and from the median on, so that neither a far outlier nor a close pair moves the chord much."""
    curve = _telling(curve)
    upper = curve[len(curve) // 2 :]
    return float(upper[(np.geomspace(upper[0], upper[-1], len(upper)) / upper).argmax()]) if len(upper) else None


def _default_eps(neighborhood: Neighborhood, min_samples: int) -> list[float]:
    """Equal ratios from the lower quartile of the k-distances to their knee, and as far again."""
    curve = _telling(_sorted_k_distances(neighborhood, min_samples))
    if not len(curve):
        # Every row has many copies, so what matters is when different rows join.
        curve = _telling(np.sort(neighborhood.space.restore(neighborhood.lists(0).on_host().distances[:, :1].ravel())))
    if (knee := knee_of(curve)) is None:
        return [1.0]
    reach = max(LEAST_REACH, knee / curve[len(curve) // 4])
    return [float(f"{eps:.3g}") for eps in knee * reach ** np.linspace(-1, 1, 2 * STEPS + 1)]


def _by_scikit_learn(values: HostArray, eps: float, min_samples: int) -> tuple[HostArray, HostArray]:
    from sklearn.cluster import dbscan

    cores, labels = dbscan(values, eps, min_samples=min_samples, algorithm="kd_tree")
    return labels, np.bincount(cores, minlength=len(labels)) > 0


class _Reachability:
    def __init__(self, neighborhood: Neighborhood, min_samples: int) -> None:
        self._space, self._k = neighborhood.space, min_samples - 1
        self._lists, self._cores = neighborhood.lists(self._k).on_host(), neighborhood.cores(self._k)
        self._tree = neighborhood.tree(self._k if min_samples <= len(self._space.of_rows) else 0)
        self.curve = _sorted_k_distances(neighborhood, min_samples)

    def labels(self, eps: float) -> tuple[HostArray, HostArray]:
        """Each row's label, and whether it is a core row."""
        space = self._space
        reach = min(space.threshold(eps), 1e300)
        found = self._within(reach)
        # A square just over eps * eps can have eps as its root. scikit-learn's k-d tree takes such a pair only where
        # it takes a whole node at once, so if those pairs matter, nothing but that tree gives its labels.
        beyond = max(square for square in reach + np.arange(3) * np.spacing(reach) if square**0.5 <= reach**0.5)
        may_differ = (
            beyond > reach
            and space.source.form is Form.EUCLIDEAN
            and space.form is Form.SQUARED
            and space.n_features <= TREE_FEATURES
        )
        if may_differ and not all(map(np.array_equal, found, self._within(beyond))):
            return _by_scikit_learn(space.values[space.of_rows], eps / space.source.unit, self._k + 1)
        return found[0][space.of_rows], found[1][space.of_rows]

    def _within(self, reach: float) -> tuple[HostArray, HostArray]:
        """The same for each point. Clusters are numbered by their first core rows."""
        space, n_rows = self._space, len(self._space.of_rows)
        is_core, links = self._cores <= reach, self._tree.take(self._tree.weights <= reach)
        parts = components(len(space), links.rows, links.columns)
        starts = np.full(len(space), n_rows)
        np.minimum.at(starts, parts[is_core], space.firsts[is_core])
        firsts = np.where(is_core, starts[parts], n_rows)

        # A border row goes to the cluster that comes first.
        others = np.flatnonzero(~is_core & (self._lists.distances[:, :1] <= reach).any(axis=1))
        columns, distances = (each[others, : self._k] for each in self._lists)
        firsts[others] = np.where(distances <= reach, firsts[columns], n_rows).min(axis=1, initial=n_rows)
        numbers = np.full(n_rows + 1, -1)
        starts = np.sort(starts[starts < n_rows])
        numbers[starts] = np.arange(len(starts))
        return numbers[firsts], is_core


class DBSCAN(Method):
    name, keys, main_keys, family = "dbscan", ("eps", "min_samples"), ("eps",), Family.DENSITY
    shares_work = grid_needs_data = True

    def __init__(self, noise: Any) -> None:
        self._noise = own_noise(noise)

    def complete(self, axes: Axes, table: Table, metric: Metric) -> Axes:
        refuse_weights(table.weights, self.name)
        axes = axes | {"min_samples": axes.get("min_samples", [DEFAULT_MIN_SAMPLES])}
        axes = {
            key: [check_distance(key, each) if key == "eps" else check_count(key, each, 1) for each in axes[key]]
            for key in axes
        }
        refuse_long_lists(len(table), max(axes["min_samples"]))
        return axes

    def grid(self, axes: Axes, dataset: Dataset) -> list[Params]:
        if "eps" in axes:
            return super().grid(axes, dataset)
        with dataset.backend:
            dataset.neighborhood.lists(max(axes["min_samples"]) - 1)
            return [
                {"eps": eps, "min_samples": count}
                for count in axes["min_samples"]
                for eps in _default_eps(dataset.neighborhood, count)
            ]

    def _fit(self, reachability: _Reachability, eps: float) -> Fit:
        labels, is_core = reachability.labels(eps)
        n_core, n_noise = int(np.count_nonzero(is_core)), int(np.count_nonzero(labels < 0))
        counts = {"n_core": n_core, "n_border": len(labels) - n_core - n_noise, "n_noise": n_noise}
        return Fit(read_labeling(labels, self._noise), facts=counts, structure=reachability.curve)

    def fit(self, dataset: Dataset, grid: Sequence[Params], seed: int) -> Fits:
        counts = sorted({params["min_samples"] for params in grid}, reverse=True)
        slack = 1 + TIED * (dataset.metric.on_sphere or dataset.metric.form.is_minkowski)
        with dataset.backend as backend:
            for count in backend.progress.over("Fitting DBSCAN", counts, len(counts)):
                reachability = _Reachability(dataset.neighborhood, count)
                for place, params in enumerate(grid):
                    if params["min_samples"] == count:
                        yield place, self._fit(reachability, params["eps"] * slack)
