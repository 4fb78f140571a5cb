"""Greedy k-means++: Arthur and Vassilvitskii (2007). Several restarts go side by side."""

import math

import numpy as np

from gpuclust.clusterers.weighted_rows import WeightedRows, draw
from gpuclust.inputs.points import FLOAT64
from gpuclust.inputs.rows import pick
from gpuclust.runtime.workspace import Array

# Greedy starts resemble each other. Any beyond this many take their first candidate, which finds rarer optima.
GREEDY_SETS = 24


def trials(k: int) -> int:
    """Candidates for each centre."""
    return 2 + int(math.log(k))


def _squares_from(rows: WeightedRows, candidates: Array) -> Array:
    """Sets by candidates by rows."""
    return rows.nearest.squares(pick(rows.values, candidates.reshape(-1))).reshape(*candidates.shape, len(rows))


def next_seeds(rows: WeightedRows, closest: Array, uniform: Array) -> tuple[Array, Array]:
    """Draw candidates by their squares ``closest``. For each set, return the one that lowers those most, and them."""
    xp = rows.backend.xp
    closest = xp.maximum(closest, 0)
    candidates = draw(xp, closest * rows.weights, uniform)
    squares = _squares_from(rows, candidates)
    xp.minimum(squares, closest[:, None], out=squares)
    best = xp.arange(len(squares)), rows.means(squares).argmin(axis=1)
    return candidates[best], squares[best]


def seeds(rows: WeightedRows, k: int, sets: int, rng: "np.random.Generator") -> Array:
    """Sets by k by features."""
    numbers = rng.random((k, sets, trials(k)))
    numbers[:, GREEDY_SETS:] = numbers[:, GREEDY_SETS:, :1]
    xp, uniform = rows.backend.xp, rows.backend.asarray(numbers)
    chosen = [draw(xp, rows.weights[None], uniform[0, :, 0].reshape(1, -1))[0]]
    closest = _squares_from(rows, chosen[0][:, None])[:, 0]
    for step in range(1, k):
        best, closest = next_seeds(rows, closest, uniform[step])
        chosen.append(best)
    return rows.values[xp.stack(chosen).T].astype(FLOAT64)
