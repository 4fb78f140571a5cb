"""The rows that k-means works on: all of them, or a weighted sample that stands for all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backends.base import Backend, Nearest
from gpuclust.runtime.workspace import Array

# Chances are rounded to integers that add up to about 2**this. Their running sums are then the same in any order.
CHANCE_BITS = 42


@dataclass(frozen=True)
class WeightedRows:
    backend: Backend
    values: Array
    weights: Array
    """float64, adding up to 1."""
    nearest: Nearest
    sphere_radius: float | None = None
    """For spherical k-means: the length of every row, and so of every center."""

    def __len__(self) -> int:
        return len(self.values)

    def means(self, squares: Array) -> Array:
        """Weighted, along the last axis."""
        return squares @ self.weights.astype(squares.dtype, copy=False)


def draw(xp: Any, chances: Array, uniform: Array) -> Array:
    """For each number in [0, 1) of sets by draws, a column of that set's ``chances``, in proportion to them."""
    # The 1 lets a set with no chances left, as when every row is a centre, draw any row.
    ticks = (chances * (2.0**CHANCE_BITS / (chances.sum(axis=1)[:, None] + 1e-280))).astype(np.int64) + 1
    totals = ticks.sum(axis=1)
    targets = (totals.cumsum() - totals)[:, None] + (uniform * totals[:, None]).astype(np.int64)
    return xp.searchsorted(ticks.cumsum(), targets, side="right") % chances.shape[1]
