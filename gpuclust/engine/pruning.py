"""Mean distances by bounds: a row is measured against its own cluster and those that could be the closest."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuclust.backends.base import GroupMeans
from gpuclust.backends.cpu.tasks import run_cuts
from gpuclust.engine.centroids import Gaps
from gpuclust.engine.clusters import MARGIN, Clusters, Scored
from gpuclust.engine.inner_radii import AXES, Shapes, axes_ns, find_shapes, shapes_ns
from gpuclust.inputs.forms import Form
from gpuclust.runtime.workspace import Array

# Rows on which bounds are tried, to price the route. Only speed depends on them.
PILOT_ROWS = 192
# Listing, sorting and scattering one request costs about this many elementwise operations.
REQUEST_ENTRIES = 120
# Setting up and trying out bounds takes about this many array operations.
BOUNDS_CALLS = 1000
# Backends take smaller clusters together, up to about this many rows.
GROUP_ROWS = 30


class Forecast(NamedTuple):
    ns: float
    pairs: float


class Bounds:
    """The mean distance to a cluster is within its mean radius above the distance to its centroid, under any norm.

    The Euclidean one is also at most the root of the mean square, and at least what the clusters' ``shapes`` give.
    Euclidean bounds are kept squared.
    """

    def __init__(self, clusters: Clusters, shapes: Shapes | None = None, scored: Scored | None = None) -> None:
        xp = clusters.xp
        self.scored = scored or Scored(clusters)
        self.clusters, self._form = clusters, clusters.points.form
        self._shapes = shapes = shapes or Shapes(xp.zeros(clusters.k))
        radii = clusters.radii(self._form)
        self.mean_radii, self._mean_squares = clusters.mean(radii), clusters.mean(radii * radii)
        # Without axes, the inner radius rides along in the product that gives the distances to centroids.
        self._added = shapes.radii**2 if shapes.axes is None else xp.zeros(clusters.k)
        self._gaps = Gaps(clusters.backend, clusters.centroids, self._form.rootless, self._added)
        self.n_axes = 0 if shapes.axes is None else len(shapes.axes)
        if shapes.axis_cuts is not None:
            owners = clusters.backend.owners(shapes.axis_cuts, self.n_axes)
            self._origins = (shapes.axes * self._gaps.centred[owners]).sum(axis=1)
        self.forecast = self._forecast()

    def _inner_radii(self, rows: Array, gaps: Array) -> Array:
        """Rows by clusters: each inner radius, as seen from that row."""
        xp, shapes = self.clusters.xp, self._shapes
        centred = rows - self._gaps.centre
        along = shapes.axes @ centred.T
        along -= self._origins[:, None]
        along *= along
        squares = self.clusters.backend.reduce_ranges(along, shapes.axis_cuts, "sum").T
        # This covers the rounding of ``along``, which grows with the distance from the centre.
        squares = squares + (1e-20 * Form.SQUARED.lengths(xp, centred) + 1e-150)[:, None] * self.mean_radii
        return xp.fmax(shapes.radii - squares / gaps, 0.0)

    def wanted(self, places: slice) -> Array:
        """Rows by clusters: its own, and each whose lower bound is under the upper bound of the most promising."""
        xp, rows = self.clusters.xp, self.scored[places]
        values = self.clusters.points.values[rows]
        gaps = self._gaps(values)
        everyone, own = xp.arange(len(gaps)), self.clusters.labels[rows]
        gaps[everyone, own] = xp.inf
        lower = gaps + self._inner_radii(values, gaps) ** 2 if self.n_axes else gaps
        # Two guesses at the least upper bound: the second is for lower bounds that are loose for some clusters only.
        guesses = [lower.argmin(axis=1)]
        if self._form is Form.EUCLIDEAN:
            guesses.append((gaps + (self._mean_squares - self._added)).argmin(axis=1))
        first = xp.stack(guesses)
        gap = gaps[everyone, first] * (1 + MARGIN) - self._added[first]
        if self._form is Form.EUCLIDEAN:
            by_triangle = (xp.sqrt(gap) + self.mean_radii[first]) ** 2
            upper = xp.minimum(gap + self._mean_squares[first], by_triangle).min(axis=0)
        else:
            upper = (gap + self.mean_radii[first])[0]
        lower[everyone, own] = 0
        return lower <= (upper * (1 + MARGIN))[:, None]

    def _forecast(self) -> Forecast:
        clusters, costs = self.clusters, self.clusters.costs
        n, share = self.scored.count, self.scored.share
        step = -(-n // min(PILOT_ROWS, max(1, clusters.backend.most_entries // max(clusters.k, clusters.d))))
        wanted = self.wanted(slice(step // 2, None, step))
        requests = n * float(wanted.sum()) / len(wanted)
        pairs = n * float((wanted * clusters.sizes).sum()) / len(wanted)
        computed = pairs
        if costs.shares_mirrors and share == 1 and (n / clusters.k) ** 2 * costs.pair > 100 * costs.call:
            own = float(clusters.sizes[clusters.labels[step // 2 :: step]].sum()) * n / len(wanted)
            mutual_share = (pairs - own) / max(1.0, n * n - own) * min(1.0, clusters.most_requests / requests)
            computed = own / 2 + (pairs - own) * (1 - mutual_share / 2)
        ns = computed * costs.pair + requests * (REQUEST_ENTRIES + 2 * clusters.d) * costs.entry
        return Forecast(ns + (share * axes_ns(clusters, self.n_axes) if self.n_axes else 0), pairs)


def setup_ns(clusters: Clusters, scored: Scored) -> float:
    """What pruning costs besides its forecast."""
    groups = min(clusters.k, clusters.n / GROUP_ROWS, 2 * scored.count)
    return scored.share * clusters.gaps_ns() + groups * clusters.costs.group


def best_bounds(clusters: Clusters, scored: Scored, rival_ns: float) -> Bounds | None:
    """The bounds that make pruning cheapest, unless a route that takes ``rival_ns`` is faster."""
    costs = clusters.costs
    rival_ns -= setup_ns(clusters, scored)
    # At best, a row is measured against two clusters.
    if BOUNDS_CALLS * costs.call + 1.25 * scored.count * clusters.n / clusters.k * costs.pair >= rival_ns:
        return None
    bounds = Bounds(clusters, None, scored)
    if clusters.points.form is Form.EUCLIDEAN:
        # Inner radii are largest for round clusters: see first whether even those would repay their cost.
        flattening = (clusters.d**-0.5 + clusters.sizes**-0.5) ** 2
        hoped = Bounds(clusters, Shapes(bounds.mean_radii * clusters.xp.maximum(1 - flattening, 0.0)), scored)
        gain = min(bounds.forecast.ns, rival_ns) - hoped.forecast.ns - shapes_ns(clusters)
        if gain > 0:
            with_axes = gain > 4 * scored.share * axes_ns(clusters, AXES * clusters.k)
            tighter = [Bounds(clusters, shapes, scored) for shapes in find_shapes(clusters, with_axes)]
            bounds = min(bounds, *tighter, key=lambda each: each.forecast.ns)
    return bounds if bounds.forecast.ns < rival_ns else None


def _batches(bounds: Bounds) -> Iterator[tuple[slice, Array]]:
    """As many rows at a time as memory allows, each batch with its requests as ``place * k + cluster``."""
    clusters = bounds.clusters
    blocks = clusters.backend.blocks(bounds.scored.count, clusters.k + clusters.d + bounds.n_axes)
    found = clusters.backend.map(lambda rows: clusters.xp.flatnonzero(bounds.wanted(rows)), blocks)
    start, parts, count = 0, [], 0
    for block, places in zip(blocks, found, strict=True):
        parts.append(places + block.start * clusters.k)
        count += len(places)
        if count + len(places) > clusters.most_requests or block is blocks[-1]:
            yield slice(start, block.stop), clusters.xp.concatenate(parts)
            start, parts, count = block.stop, [], 0


def _measure(bounds: Bounds, batch: slice, requests: Array) -> GroupMeans:
    clusters, backend, xp = bounds.clusters, bounds.clusters.backend, bounds.clusters.xp
    places = requests // clusters.k
    rows, wanted = bounds.scored[places], requests - places * clusters.k
    order = clusters.by_cluster(wanted)
    sums = xp.empty(len(rows))
    sums[order] = backend.sums(clusters.points, clusters.offsets, rows[order], wanted[order])

    is_own = wanted == clusters.labels[rows]
    means = xp.where(is_own, xp.inf, sums / clusters.masses[wanted])
    cuts = run_cuts(rows)
    least = backend.reduce_ranges(means, cuts, "min")
    closest = backend.reduce_ranges(xp.where(means == least[places - batch.start], wanted, xp.inf), cuts, "min")
    return GroupMeans(sums[is_own], least, closest.astype(xp.int64))


def by_pruning(bounds: Bounds) -> GroupMeans:
    clusters = bounds.clusters
    clusters.backend.progress.begin("Mean distances", bounds.forecast.pairs)
    parts = [_measure(bounds, *batch) for batch in _batches(bounds)]
    return GroupMeans(*map(clusters.xp.concatenate, zip(*parts, strict=True)))
