"""Lloyd's iteration, for several restarts side by side."""

from typing import NamedTuple

from gpuclust.clusterers.weighted_rows import WeightedRows
from gpuclust.inputs.labels import narrow
from gpuclust.runtime.workspace import Array, to_host

MOST_STEPS = 300


class Solutions(NamedTuple):
    centres: Array
    labels: Array
    mean_squares: Array
    """Each set's inertia over the total weight."""
    weights: Array
    """Sets by k: each cluster's share of that weight."""

    def best(self) -> "Solutions":
        winner = int(self.mean_squares.argmin())
        return Solutions(*(each[winner : winner + 1] for each in self))

    @property
    def mean_square(self) -> float:
        """That of the first set."""
        return float(self.mean_squares[0])


class _Totals:
    """Each cluster's weight and weighted sum. Only rows that move are added or taken away, and soon few do."""

    def __init__(self, rows: WeightedRows, n_clusters: int) -> None:
        xp = rows.backend.xp
        self._rows, self._ones = rows, xp.ones((len(rows), 1))
        self._numbers = narrow(xp.arange(n_clusters + 1), n_clusters + 1)
        self._clusters: Array = None
        self.sums, self.weights = xp.zeros((n_clusters, rows.values.shape[1])), xp.zeros((n_clusters, 1))

    def move_to(self, clusters: Array) -> None:
        """``clusters`` has one for each row in each set."""
        rows, xp, before = self._rows, self._rows.backend.xp, self._clusters
        self._clusters = clusters = clusters.astype(self._numbers.dtype)
        moved = xp.arange(len(clusters)) if before is None else xp.flatnonzero(clusters != before)
        if not len(moved):
            return
        members, keys = moved % len(rows), clusters[moved]
        weights = rows.weights[members]
        if before is not None:
            pairs = (members, members), (keys, before[moved]), (weights, -weights)
            members, keys, weights = map(xp.concatenate, pairs)
        order = xp.argsort(keys, kind="stable")
        tally = rows.backend.tally(xp.searchsorted(keys[order], self._numbers), members[order], weights[order])
        self.sums += tally(rows.values)
        self.weights += tally(self._ones)


def _refill(rows: WeightedRows, centres: Array, is_empty: Array, squares: Array) -> bool:
    """Move the centres of empty clusters to the rows that are worst served. Return whether any row was off its own."""
    xp, has_moved = rows.backend.xp, False
    for each in to_host(xp.flatnonzero(is_empty.any(axis=1))).tolist():
        empty = xp.flatnonzero(is_empty[each])
        worst = xp.argsort(-squares[each])[: len(empty)]
        centres[each][empty[: len(worst)]] = rows.values[worst]
        has_moved |= bool(squares[each][worst[0]] > 0)
    return has_moved


def _constrain_centers(rows: WeightedRows, means: Array, fallbacks: Array) -> tuple[Array, Array | float]:
    """Return the optimal centers for clusters with these ``means``, and each mean's length over its center's.

    That ratio times a center's squared displacement is the decrease in its cluster's mean squared distance.
    """
    if rows.sphere_radius is None:
        return means, 1.0
    xp = rows.backend.xp
    length_ratios = xp.sqrt(xp.square(means).sum(axis=1))[:, None] / rows.sphere_radius
    return xp.where(length_ratios > 0, means / length_ratios, fallbacks), length_ratios


def lloyd(rows: WeightedRows, centres: Array, tolerance: float) -> Solutions:
    """Improve sets by k by features of ``centres``, until a step lowers no inertia by more than that share of it."""
    xp, (sets, k, _) = rows.backend.xp, centres.shape
    totals, firsts = _Totals(rows, sets * k), k * xp.arange(sets)[:, None]
    least_weight = rows.weights.min() / 2
    flat_centers = centres.reshape(sets * k, -1)
    centres = _constrain_centers(rows, flat_centers, flat_centers)[0].reshape(centres.shape)
    for _ in range(MOST_STEPS):
        rows.backend.progress.advance(0)
        labels, squares = rows.nearest(centres)
        mean_squares = rows.means(squares)
        totals.move_to((labels + firsts).reshape(-1))
        is_empty = totals.weights < least_weight
        flat_centers = centres.reshape(sets * k, -1)
        means = xp.where(is_empty, flat_centers, totals.sums / totals.weights)
        moved, length_ratios = _constrain_centers(rows, means, flat_centers)
        gains = (xp.square(moved - flat_centers) * (totals.weights * length_ratios)).reshape(sets, -1).sum(axis=1)
        centres = moved.reshape(centres.shape)
        # Where the search's error hides the inertia, further steps would only follow that error.
        is_hidden = mean_squares < rows.nearest.error
        is_done = ((gains <= tolerance * mean_squares) | is_hidden).all()
        is_done, has_empty = xp.stack([is_done, (is_empty.reshape(sets, k).any(axis=1) & ~is_hidden).any()]).tolist()
        if not (has_empty and _refill(rows, centres, is_empty.reshape(sets, k), squares)) and is_done:
            break
    return Solutions(centres, labels, mean_squares - gains, totals.weights.reshape(sets, k))
