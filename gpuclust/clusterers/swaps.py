"""Leaving a local optimum of k-means: merge two clusters, and put the freed centre where it is needed most.

Two independent bests of ten restarts can differ by several percent. A few rounds of swaps beat either.
"""

import numpy as np

from gpuclust.clusterers.lloyd import Solutions, lloyd
from gpuclust.clusterers.seeding import next_seeds, trials
from gpuclust.clusterers.weighted_rows import WeightedRows
from gpuclust.engine.centroids import Centroids, Gaps
from gpuclust.inputs.forms import Form
from gpuclust.runtime.workspace import Array

MOST_ROUNDS = 20
# The search ends after this many rounds in a row that gain under this share of the inertia.
IDLE_ROUNDS, LEAST_GAIN = 2, 2e-3
# Merges are tried in order of their cost, each first multiplied by a random factor of up to this.
SHUFFLE = 3.0


def _swapped(rows: WeightedRows, current: Solutions, sets: int, rng: "np.random.Generator") -> Array:
    """Sets by k by features: copies of the centres, each with another swap."""
    backend, xp = rows.backend, rows.backend.xp
    centres, weights = current.centres[0], xp.maximum(current.weights[0], 1e-30)
    k, squares_from = len(centres), Gaps(backend, Centroids(centres, xp.zeros(centres.shape)), Form.SQUARED)

    def cheapest_merges(some: slice) -> Array:
        costs = squares_from(centres[some]) / (1 / weights[some, None] + 1 / weights)
        costs[xp.arange(len(costs)), xp.arange(some.start, some.stop)] = xp.inf
        return xp.stack([costs.min(axis=1), costs.argmin(axis=1).astype(costs.dtype)]).T

    costs, partners = backend.by_rows(cheapest_merges, k, k + centres.shape[1]).T
    every = xp.arange(sets)
    freed = xp.argsort(costs * backend.asarray(rng.uniform(1, SHUFFLE, k)))[every % k]
    kept = partners[freed].astype(np.int64)
    share = (weights[freed] / (weights[freed] + weights[kept]))[:, None]
    copies = centres + xp.zeros((sets, 1, 1))
    copies[every, kept] = copies[every, freed] = centres[kept] + share * (centres[freed] - centres[kept])
    chosen, _ = next_seeds(rows, rows.nearest(copies)[1], backend.asarray(rng.random((sets, trials(k)))))
    copies[every, freed] = rows.values[chosen]
    return copies


def by_swaps(rows: WeightedRows, best: Solutions, sets: int, tolerance: float, rng: "np.random.Generator") -> Solutions:
    """Improve one solution. Each round tries ``sets`` swaps side by side."""
    idle = 0
    for _ in range(MOST_ROUNDS):
        found = lloyd(rows, _swapped(rows, best, sets, rng), tolerance).best()
        before, after = best.mean_square, found.mean_square
        best, idle = found if after < before else best, 0 if after < (1 - LEAST_GAIN) * before else idle + 1
        if idle == IDLE_ROUNDS:
            break
    return best
