"""k-means. Restarts compete on a weighted sample of large data, and the winner is finished on all rows.

Under cosine and correlation, rows and centers are unit vectors: spherical k-means.
"""

import math
import threading
from collections.abc import Sequence

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.clusterers.lloyd import lloyd
from gpuclust.clusterers.method import Axes, Fit, Fits, Method, Params, default_ks, refuse_distances
from gpuclust.clusterers.seeding import seeds, trials
from gpuclust.clusterers.swaps import by_swaps
from gpuclust.clusterers.weighted_rows import WeightedRows, draw
from gpuclust.engine.distinct import few_distinct
from gpuclust.indices.dataset import Dataset
from gpuclust.inputs.errors import counted
from gpuclust.inputs.labels import narrow, read_labeling
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.seeds import stream
from gpuclust.inputs.tables import Table
from gpuclust.runtime.config import check_count
from gpuclust.runtime.workspace import Array, slices, to_host

LEAST_VALUES = {"k": 1, "n_init": 1, "seed": 0}
MAX_N_INIT = 10_000
# By default there are 10 restarts, and down to 3 with many clusters, where luck evens out within each run. A tiny
# problem gets as many as make this many rows times features times centres, since they cost it next to nothing.
RESTARTS, RESTART_CENTRES, TINY_TERMS, MOST_RESTARTS = (3, 10), 400, 1_500_000, 64
MOST_SWAPS_AT_ONCE = 20
# A larger sample tells restarts apart better, and costs more.
SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER = 2000, 60
# A row's cost earns it at most about this many draws. Over 1, so that rounding cannot skip an outlier.
MAX_DRAWS_PER_ROW = 16
# A sample of sparse rows must also meet most of the columns.
SPARSE_COLUMNS_PER_ROW = 5
# Iteration stops at a step that gains under this share of the inertia: among the restarts, and for the winner.
RESTART_TOLERANCE, FINAL_TOLERANCE = 1e-3, 2e-5
# A fit is done again with a more careful search if the search's error is over this share of the mean square.
ERROR_SHARE = 0.01


def _compute_relative_costs(rows: WeightedRows, squared_distances: Array, sample_size: int) -> Array:
    """Return ``squared_distances`` over their mean, after clipping each at the value that already ensures a draw.

    Without clipping, one extreme outlier would take all draws, and the sample would miss less distant outliers.
    """
    xp = rows.backend.xp
    costs = xp.maximum(squared_distances, 0).astype(FLOAT64)
    mean_cost, previous_mean = float(rows.means(costs)), math.inf
    while 0 < mean_cost < previous_mean / 2:
        costs = xp.minimum(costs, MAX_DRAWS_PER_ROW * mean_cost / sample_size / rows.weights)
        mean_cost, previous_mean = float(rows.means(costs)), mean_cost
    return costs / (mean_cost or 1)


class _Fitter:
    def __init__(self, backend: Backend, points: Points, largest_k: int, is_spherical: bool) -> None:
        """Rows of weight 0 take no part, and are given to the nearest centre afterwards."""
        self._backend, self._everyone, weights = backend, points, points.weights
        has_zeros = weights is not None and not bool(weights.all())
        self._points = points.take(backend.xp.flatnonzero(weights)) if has_zeros else points
        self._weights = backend.xp.ones(len(points)) if weights is None else self._points.weights
        self._copies = few_distinct(backend, self._points, largest_k)
        self._sphere_radius = 1 / points.unit if is_spherical else None
        self._levels: list[WeightedRows] = []
        self._lock = threading.Lock()

    def _weighted(self, points: Points, weights: Array, error_below: float) -> WeightedRows:
        nearest = self._backend.nearest(points, error_below)
        return WeightedRows(self._backend, points.values, weights / weights.sum(), nearest, self._sphere_radius)

    def _all_rows(self, level: int) -> WeightedRows:
        """Each level's search is more careful than the last."""
        with self._lock:
            if level == len(self._levels):
                error_below = self._levels[-1].nearest.error / 2 if level else math.inf
                self._levels.append(self._weighted(self._points, self._weights, error_below))
            return self._levels[level]

    def _sample(self, rows: WeightedRows, k: int, size: int, rng: "np.random.Generator") -> WeightedRows:
        """A uniform sample would miss small or far clusters. Rough centres show which rows must be drawn more often."""
        xp, n = self._backend.xp, len(rows)
        # Samples differ a little in their errors, and levels by many powers of ten.
        error_below = 1e3 * rows.nearest.error

        def drawn(order: Array, chances: Array, count: int) -> WeightedRows:
            """Draws are spread evenly along ``order``."""
            spread = self._backend.asarray((np.arange(count) + rng.random(count)) / count)
            picked = order[draw(xp, chances[order][None], spread[None])[0]]
            points = self._points.take(picked)
            if count * points.width <= self._backend.most_entries and not points.is_sparse:
                points = points.loaded()
            return self._weighted(points, rows.weights[picked] / chances[picked], error_below)

        (labels,), (squares,) = rows.nearest(seeds(drawn(xp.arange(n), rows.weights, size // 2), k, 1, rng))
        order = xp.argsort(narrow(labels, k), kind="stable")
        cuts = xp.searchsorted(labels[order], xp.arange(k + 1))
        shares = self._backend.tally(cuts, order)(rows.weights[:, None])[:, 0]
        chances = _compute_relative_costs(rows, squares, size) + (1 / (4 * k * shares))[labels] + 1
        return drawn(order, rows.weights * chances, size)

    def _best_start(self, rows: WeightedRows, k: int, restarts: int | None, rng: "np.random.Generator") -> Array:
        is_sparse = self._points.is_sparse
        for_columns = self._points.n_features // SPARSE_COLUMNS_PER_ROW if is_sparse else 0
        size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * k, for_columns)
        if len(rows) > 2 * size:
            rows = self._sample(rows, k, size, rng)
        usual = min(max(RESTART_CENTRES // k, RESTARTS[0]), RESTARTS[1])
        count = restarts or max(usual, min(TINY_TERMS // (len(rows) * self._points.n_features * k), MOST_RESTARTS))
        # Centres are dense, so on sparse rows no problem is small.
        count = RESTARTS[0] if is_sparse and restarts is None else count
        at_once = max(1, 4 * self._backend.most_entries // (len(rows) * trials(k) + k * self._points.n_features))
        starts = (seeds(rows, k, batch.stop - batch.start, rng) for batch in slices(count, at_once))
        best = min((lloyd(rows, each, RESTART_TOLERANCE).best() for each in starts), key=lambda each: each.mean_square)
        if restarts is None:
            best = by_swaps(rows, best, min(count, MOST_SWAPS_AT_ONCE, at_once), RESTART_TOLERANCE, rng)
        return best.centres

    def _solve(self, k: int, restarts: int | None, rng: "np.random.Generator") -> tuple[Array, Array, float]:
        """The centres, the labels, and the error of the search that gave them."""
        if self._copies is not None and self._copies.max() < k:
            # Iterating towards an inertia of 0 would only chase rounding errors.
            firsts = self._backend.asarray(np.unique(self._copies, return_index=True)[1])
            return self._points.values[firsts].astype(FLOAT64)[None], self._backend.asarray(self._copies), math.inf
        level = 0
        while True:
            rows = self._all_rows(level)
            found = lloyd(rows, self._best_start(rows, k, restarts, rng), FINAL_TOLERANCE)
            if rows.nearest.error <= ERROR_SHARE * max(0.0, found.mean_square):
                return found.centres, found.labels[0], rows.nearest.error
            level += 1

    def labels(self, k: int, restarts: int | None, rng: "np.random.Generator") -> Array:
        centres, found, error = self._solve(k, restarts, rng)
        if self._everyone.weights is None or self._points is self._everyone:
            return found
        labels = self._backend.nearest(self._everyone, 1e3 * error)(centres)[0][0]
        labels[self._everyone.weights > 0] = found
        return labels


class KMeans(Method):
    name, main_keys, keys = "kmeans", ("k",), tuple(LEAST_VALUES)

    def complete(self, axes: Axes, table: Table, metric: Metric) -> Axes:
        refuse_distances(table, "k-means")
        if "k" not in axes:
            axes = {"k": default_ks(len(table))} | axes
        axes = {key: [check_count(key, each, LEAST_VALUES[key]) for each in axes[key]] for key in axes}
        if (restart_count := max(axes.get("n_init", [1]))) > MAX_N_INIT:
            raise ValueError(f"n_init must be at most {MAX_N_INIT:,}; got {restart_count:,}.")
        return axes

    def fit(self, dataset: Dataset, grid: Sequence[Params], seed: int) -> Fits:
        """Each fit has its own random numbers, and so does not depend on the rest of the grid."""
        backend, n = dataset.backend, len(dataset)

        def fit_one(params: Params) -> Fit:
            k, rng = params["k"], stream(seed, "kmeans", params["k"], params.get("seed", 0))
            labels = to_host(fitter.labels(k, params.get("n_init"), rng)) if k > 1 else np.zeros(n, int)
            labeling = read_labeling(labels, None)
            if labeling.n_clusters == k:
                return Fit(labeling)
            return Fit(labeling, f"X has only {counted(labeling.n_clusters, 'distinct row')}")

        with backend:
            largest_k = max(params["k"] for params in grid)
            fitter = _Fitter(backend, dataset.euclidean_points, largest_k, dataset.metric.on_sphere)
            # Whole fits keep threads busier than their steps do, but each holds several numbers for every row.
            fits = (backend.map if n <= backend.most_entries else map)(fit_one, grid)
            yield from enumerate(backend.progress.over("Fitting k-means", fits, len(grid)))
