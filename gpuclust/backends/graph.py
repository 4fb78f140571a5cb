"""What a search for neighbours is asked, and what it answers. Arrays are the backend's own."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import numbers_in
from gpuclust.runtime.workspace import Array, HostArray, library_of, slices, to_host

# Differences in one block, which is read once for each feature and so should stay in cache.
BLOCK_ENTRIES = 2**16
# The forms that `exact_distances` applies to.
SUMMED_IN_ORDER = Form.SQUARED, Form.MANHATTAN, Form.CHEBYSHEV


class Graph(NamedTuple):
    """A number for each point. Together they say which columns a row may have as neighbours, and in what order."""

    parts: Array
    """A neighbour is in another part."""
    ranks: Array
    """Distinct numbers, which break the last ties."""
    homes: Array | None = None
    """A neighbour has the same home. Homes ascend."""
    cores: Array | None = None
    """Core distances, which turn distance into mutual reachability. None stands for zeros."""

    def weights(self, rows: Array, columns: Array, distances: Array) -> Array:
        """Mutual reachability: the greatest of a pair's distance and its two core distances."""
        if self.cores is None:
            return distances
        xp = library_of(distances)
        return xp.maximum(distances, xp.maximum(self.cores[rows], self.cores[columns]))

    def keys(self, rows: Array, columns: Array, distances: Array) -> Array:
        """One row's neighbours go by this key, then by `ties`.

        It is their weight wherever that exceeds the row's core distance. The many that weigh just that are told apart.
        """
        if self.cores is None:
            return distances
        xp = library_of(distances)
        return xp.maximum(self.cores[columns], xp.where(distances > self.cores[rows], distances, 0))

    def ties(self, rows: Array, columns: Array, distances: Array) -> list[Array]:
        """What orders pairs of equal weight. It reads the same from either end, and no two pairs are equal in it."""
        xp, ranks = library_of(rows), (self.ranks[rows], self.ranks[columns])
        by_cores = [] if self.cores is None else [xp.minimum(self.cores[rows], self.cores[columns]), distances]
        return [*by_cores, xp.minimum(*ranks), xp.maximum(*ranks)]


class Batches(NamedTuple):
    """Rows that are searched together, and the ranges of columns where their neighbours may be."""

    rows: Array
    limits: Array
    """For each of ``rows``, the greatest key that is wanted."""
    row_cuts: Array
    """Batch ``b`` is ``rows[row_cuts[b]:row_cuts[b + 1]]``."""
    starts: Array
    stops: Array
    range_cuts: Array
    """Its ranges are those from ``range_cuts[b]`` up to ``range_cuts[b + 1]``: at least one, ascending and disjoint."""


class Neighbors(NamedTuple):
    """Rows by neighbours, in order. Where there are too few, a line ends in columns of -1 at infinite distances."""

    columns: Array
    distances: Array

    @classmethod
    def none(cls, rows: int, count: int, xp: Any = np) -> "Neighbors":
        return cls(xp.full((rows, count), -1), xp.full((rows, count), np.inf))

    def on_host(self) -> "Neighbors":
        return Neighbors(*map(to_host, self))

    def put(self, rows: Array | slice, found: "Neighbors") -> None:
        self.columns[rows], self.distances[rows] = found


def lengths_in_order(differences: HostArray, form: Form) -> HostArray:
    """Rootless lengths, added up feature by feature with every step rounded.

    That gives the same bits on every backend and in scikit-learn's k-d tree, so that all agree on what is a tie.
    """
    # NumPy sums in order along any axis but the contiguous one. The spare column keeps it so for a single pair.
    terms = np.empty((differences.shape[1], len(differences) + 1))
    terms[:, :-1], terms[:, -1] = differences.T, 0
    (np.square if form.sums_squares else np.abs)(terms, out=terms)
    return (terms.max if form is Form.CHEBYSHEV else terms.sum)(axis=0)[:-1]


def exact_distances(values: HostArray, form: Form, rows: HostArray, columns: HostArray) -> HostArray:
    """Those of `lengths_in_order`, pair by pair."""
    if form.refine is not None:
        return form.refine(numbers_in(values[rows]), numbers_in(values[columns]))
    result = np.empty(len(rows))
    for part in slices(len(rows), max(64, BLOCK_ENTRIES // values.shape[1])):
        differences = values.take(rows[part], axis=0)
        differences -= values.take(columns[part], axis=0)
        result[part] = lengths_in_order(differences, form)
    return result
