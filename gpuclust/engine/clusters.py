"""Points sorted by cluster, with the per-cluster figures that the routes share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuclust.backends.base import Backend, Reduction
from gpuclust.engine.centroids import Centroids
from gpuclust.engine.sparse_centroids import sparse_centroids, squares_to
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import narrow
from gpuclust.inputs.points import FLOAT64, Points
from gpuclust.inputs.rows import Rows, pick
from gpuclust.runtime.workspace import Array, HostArray

# Bounds are widened by this share, far more than their rounding error, so that none rules out what it should not.
MARGIN = 1e-8
# A request, a row and a cluster whose distances are wanted, takes about this much while it is sorted and run.
BYTES_PER_REQUEST = 128
# Shares of a search take turns by this many rows. Shorter stripes even out their work, and longer ones run faster.
LONGEST_STRIPE = 4096
# A difference that keeps this share of a sum has lost few enough digits.
KEPT_SHARE = 0.1


class Link(NamedTuple):
    """A scaled distance, and the two clusters between which it lies. They are the same for a cluster's own spread."""

    distance: float
    first: int
    second: int


class Share(NamedTuple):
    """One of ``total`` parts of a search. It goes by rows, so that the parts add up however each worker plans."""

    number: int = 0
    total: int = 1


WHOLE = Share()


class Workers(Protocol):
    """Runs ``function(problem, clusters, *job)`` for each job, elsewhere, and gives the results in order."""

    n_workers: int

    def __call__[Result](
        self, stage: str, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]
    ) -> list[Result]: ...


class Scored:
    """The rows whose mean distances are wanted: some ascending positions among the sorted points, or all of them."""

    def __init__(self, clusters: "Clusters", rows: HostArray | None = None) -> None:
        self.on_host, self.count = rows, clusters.n if rows is None else len(rows)
        self.share = self.count / clusters.n
        self._rows = None if rows is None else clusters.backend.asarray(rows)

    def __getitem__(self, places: Array) -> Array:
        return places if self._rows is None else self._rows[places]


class Clusters:
    """Cluster ``c`` is rows ``offsets[c]:offsets[c + 1]`` of ``points``, which are rows ``order`` of ``source``."""

    def __init__(
        self,
        backend: Backend,
        source: Points,
        offsets: HostArray,
        order: HostArray | None = None,
        workers: Workers | None = None,
    ) -> None:
        self.backend, self.xp, self.source, self.offsets = backend, backend.xp, source, offsets
        self.n, self.d, self.k = int(offsets[-1]), source.n_features, len(offsets) - 1
        self.cuts = backend.asarray(offsets)
        self.sizes = self.cuts[1:] - self.cuts[:-1]
        self.labels = backend.owners(self.cuts, self.n)
        self.costs = backend.estimate_group_costs(source, offsets)
        self.most_requests = max(1, backend.memory // BYTES_PER_REQUEST)
        self.searched_pairs = 0.0
        """What `extreme_link` has cost so far."""
        self._order: Array = None if order is None else backend.asarray(order)
        self.weights: Array = source.weights if source.weights is None or order is None else source.weights[self._order]
        self.masses = self.sizes if self.weights is None else self.reduce(self.weights, "sum")
        self._points = source if order is None else None
        self._radii: dict[Form, Array] = {}
        self.shapes: dict[bool, Any] = {}
        """What `find_shapes` has found."""
        self.workers = workers
        """With a Dask client: its workers, which each hold a copy of these clusters."""

    @property
    def points(self) -> Points:
        """The sorted copy is made on first use. Centroids and radii do without it."""
        if self._points is None and isinstance(self.source.values, Rows):
            self._points = self.source.take(self._order)
        if self._points is None:
            values = self.xp.empty((self.n, self.d), self.source.values.dtype)

            def fill(rows: slice) -> None:
                values[rows] = self._rows(rows)

            list(self.backend.map(fill, self.backend.blocks(self.n, self.d)))
            self._points = replace(self.source, values=values, weights=self.weights)
        return self._points

    def _rows(self, rows: slice) -> Array:
        return pick(self.source.values, self._order[rows]) if self._points is None else self._points.values[rows]

    def reduce(self, values: Array, reduction: Reduction) -> Array:
        """Reduce a value for each row to one for each cluster."""
        return self.backend.reduce_ranges(values, self.cuts, reduction)

    def greatest_rows(self, values: Array) -> Array:
        """For each cluster, its first row with the greatest of ``values``."""
        xp, greatest = self.xp, self.reduce(values, "max")[self.labels]
        return self.reduce(xp.where(values == greatest, xp.arange(self.n), xp.inf), "min").astype(xp.int64)

    def weigh(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        """Multiply a value, or a line of them, for each of ``rows`` by that row's weight."""
        return values if self.weights is None else (values.T * self.weights[rows]).T

    def mean(self, values: Array) -> Array:
        return self.reduce(self.weigh(values), "sum") / self.masses

    def others(self) -> Array:
        """For each row, the weight of its cluster less its own, of which a weight over 1 is partly other copies."""
        xp, weights, masses = self.xp, self.weights, self.masses[self.labels]
        if weights is None:
            return masses - 1
        # The difference would cancel for a row that is most of its cluster.
        is_most = weights > 0.75 * masses
        rest = xp.where(is_most, self.reduce(xp.where(is_most, 0.0, weights), "sum")[self.labels], masses - weights)
        return rest + xp.maximum(weights - 1, 0.0)

    def reduce_by_blocks(
        self, function: Callable[[slice], Array], width: int, reduction: Reduction, among: slice = slice(None)
    ) -> Array:
        """As `reduce`, for ``width`` values a row that ``function`` makes block by block, in clusters ``among``."""
        xp = self.xp
        first, last, _ = among.indices(self.k)

        def reduce_block(block: slice) -> tuple[slice, Array]:
            start, stop = (int(self.offsets[first]) + each for each in (block.start, block.stop))
            low, high = self.offsets.searchsorted(start, "right") - 1, self.offsets.searchsorted(stop)
            cuts = xp.minimum(xp.maximum(self.cuts[low : high + 1], start), stop) - start
            part = self.backend.reduce_ranges(function(slice(start, stop)), cuts, reduction)
            return slice(low - first, high - first), part

        combine, neutral = {"sum": (xp.add, 0.0), "min": (xp.minimum, np.inf), "max": (xp.maximum, -np.inf)}[reduction]
        result = xp.full((last - first, width), neutral)
        blocks = self.backend.blocks(int(self.offsets[last] - self.offsets[first]), max(width, self.source.width))
        for clusters, part in self.backend.map(reduce_block, blocks):
            result[clusters] = combine(result[clusters], part)
        return result

    @cached_property
    def _moments(self) -> tuple[Centroids, float | None]:
        """The centroids and, for dense rows on the host, the sum of squared distances to their anchors."""
        # A row of next to no weight could lie far from the others, and would then blur their differences.
        firsts = self.cuts[:-1] if self.weights is None else self.greatest_rows(self.weights)
        if self.source.is_sparse:
            return sparse_centroids(self.points, self.labels, firsts, self.masses), None
        anchors = self.source.values[firsts if self._order is None else self._order[firsts]].astype(FLOAT64)
        squares: list[float] = []

        def offsets(rows: slice) -> Array:
            differences = self._rows(rows).astype(FLOAT64, copy=self._points is not None)
            differences -= anchors.take(self.labels[rows], axis=0)
            weighted = self.weigh(differences, rows)
            if self.xp is np:
                squares.append(float(np.vdot(weighted, differences)))
            return weighted

        totals = self.reduce_by_blocks(offsets, self.d, "sum")
        # Threads end in any order, which must not change the sum.
        return Centroids(anchors, totals / self.masses[:, None]), sum(sorted(squares)) if squares else None

    @property
    def centroids(self) -> Centroids:
        return self._moments[0]

    @cached_property
    def inertia(self) -> float:
        """The sum of squared distances to the centroids: that to the anchors less the shifts, unless this cancels."""
        centroids, total = self._moments
        if total is not None:
            shifts = centroids.shifts
            if (rest := total - float(self.masses @ np.vecdot(shifts, shifts))) >= KEPT_SHARE * total:
                return rest
        return float(self.weigh(self.radii(Form.SQUARED)).sum())

    def distances_to(self, centres: Centroids, form: Form) -> Array:
        """From each row to its own cluster's one of ``centres``."""
        if self.source.is_sparse:
            return form.rooted(squares_to(self.backend, self.points, self.labels, centres))

        def lengths(rows: slice) -> Array:
            return form.lengths(self.xp, centres.residuals(self._rows(rows), self.labels[rows]))

        return self.backend.by_rows(lengths, self.n, self.d)

    def radii(self, form: Form) -> Array:
        """From each row to its own centroid."""
        if form.rootless not in self._radii:
            self._radii[form.rootless] = self.distances_to(self.centroids, form.rootless)
        return form.rooted(self._radii[form.rootless])

    def by_cluster(self, clusters: Array) -> Array:
        """The order that sorts requests by cluster, and keeps their rows in order."""
        return self.xp.argsort(narrow(clusters, self.k), kind="stable")

    def link(self, row: int, other: int) -> Link:
        """The distance between two rows, from their differences in float64."""
        first, second = sorted(self.offsets.searchsorted([row, other], "right") - 1)
        return Link(self.points.distance(self.xp, row, other), int(first), int(second))

    def extreme_link(
        self, kept: Array | None, rows: Array, starts: Array, stops: Array, greatest: bool, share: Share = WHOLE
    ) -> Link:
        """The closest or farthest pair in the backend's `extremes`, run on rows ``kept`` or on all."""
        if share.total > 1:
            stripe = 1 + min(LONGEST_STRIPE, self.n // (8 * share.total))
            mine = self.xp.flatnonzero((rows if kept is None else kept[rows]) // stripe % share.total == share.number)
            if not len(mine):
                return Link(0.0 if greatest else np.inf, 0, 0)
            rows, starts, stops = rows[mine], starts[mine], stops[mine]
        points = self.points if kept is None or len(kept) == self.n else self.points.take(kept)
        pairs = float((stops - starts).sum())
        self.searched_pairs += pairs
        self.backend.progress.begin("Widest cluster" if greatest else "Closest pair", pairs)
        distances, columns = self.backend.extremes(points, rows, starts, stops, greatest)
        best = int(distances.argmax() if greatest else distances.argmin())
        pair = self.xp.stack([rows[best], columns[best]])
        return self.link(*(pair if kept is None else kept[pair]).tolist())

    def gaps_ns(self) -> float:
        """What it costs to measure every row against every centroid, and to look through the result."""
        costs = self.costs
        width = self.source.width
        each = width * costs.multiply_add if self.source.form.sums_squares else costs.pair
        return self.n * (self.k * (each + 4 * costs.entry) + 4 * width * costs.entry)
