"""The least of a distance defined between whole clusters, over all pairs of them, by blocks of pairs."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from gpuclust.engine.centroids import Centroids, Gaps
from gpuclust.engine.clusters import MARGIN, Clusters, Link
from gpuclust.engine.inner_radii import find_shapes, shapes_ns
from gpuclust.engine.moments import has_moments
from gpuclust.inputs.forms import Form
from gpuclust.runtime.workspace import Array, HostArray, slices, to_host

Table = Callable[[slice, slice], Array]
"""Gives a value for each pair from two ranges of clusters."""

# One pair is measured first for about this many clusters of a block, to find a bound that rules out most of the rest.
CLUSTERS_PER_SEED = 16


def _blocks(clusters: Clusters, table: Table) -> Iterator[tuple[slice, slice, Array]]:
    """The table in square blocks, with infinity on and below its diagonal."""
    backend, xp = clusters.backend, clusters.xp
    side = math.isqrt(min(backend.most_entries, 8 * backend.preferred_entries))
    parts = slices(clusters.k, min(side, backend.most_entries // clusters.d))

    def compute(block: tuple[slice, slice]) -> tuple[slice, slice, Array]:
        values = table(*block)
        if block[0] == block[1]:
            values = xp.where(xp.arange(len(values))[:, None] < xp.arange(len(values)), values, xp.inf)
        return *block, values

    blocks = ((down, across) for first, down in enumerate(parts) for across in parts[first:])
    return backend.map(compute, blocks) if len(parts) > 1 else map(compute, blocks)


def _least(clusters: Clusters, table: Table) -> Link:
    links = []
    for down, across, values in _blocks(clusters, table):
        i, j = divmod(int(values.argmin()), values.shape[1])
        links.append(Link(float(values[i, j]), down.start + i, across.start + j))
    return min(links)


def _between(clusters: Clusters, centroids: Centroids, form: Form) -> Table:
    def table(down: slice, across: slice) -> Array:
        return Gaps(clusters.backend, centroids.take(across), form)(centroids.anchors[down], centroids.shifts[down])

    return table


def _mean_squares(clusters: Clusters) -> Table:
    """The mean squared Euclidean distance, in closed form."""
    squares = _between(clusters, clusters.centroids, Form.SQUARED)
    spreads = clusters.mean(clusters.radii(Form.SQUARED))
    return lambda down, across: squares(down, across) + spreads[down, None] + spreads[across]


def _measure(clusters: Clusters, firsts: HostArray, seconds: HostArray, greatest: bool) -> Link:
    """The pair with the least mean, or the least greatest, distance between its rows."""
    backend, xp = clusters.backend, clusters.xp
    sizes = np.diff(clusters.offsets)
    order = np.lexsort((firsts, seconds))
    firsts, seconds = firsts[order], seconds[order]
    ends = np.concatenate([[0], sizes[firsts].cumsum()])
    cuts = backend.asarray(ends)
    steps = xp.arange(int(ends[-1]))
    pairs = xp.searchsorted(cuts[1:], steps, side="right")
    rows = backend.asarray(clusters.offsets[firsts] - ends[:-1])[pairs] + steps
    wanted = backend.asarray(seconds)[pairs]

    backend.progress.begin("Closest clusters", (sizes[firsts] * sizes[seconds]).sum())
    if greatest:
        starts, stops = clusters.cuts[wanted], clusters.cuts[wanted + 1]
        distances, columns = backend.extremes(clusters.points, rows, starts, stops, greatest=True)
        best = int(backend.reduce_ranges(distances, cuts, "max").argmin())
        farthest = int(ends[best]) + int(distances[int(ends[best]) : int(ends[best + 1])].argmax())
        return clusters.link(int(rows[farthest]), int(columns[farthest]))
    sums, masses = (
        clusters.weigh(backend.sums(clusters.points, clusters.offsets, rows, wanted), rows),
        to_host(clusters.masses),
    )
    means = to_host(backend.reduce_ranges(sums, cuts, "sum")) / masses[firsts] / masses[seconds]
    best = int(means.argmin())
    return Link(float(means[best]), int(firsts[best]), int(seconds[best]))


def _branch_and_bound(clusters: Clusters, lower_bounds: Table, greatest: bool) -> Link:
    xp, sizes = clusters.xp, np.diff(clusters.offsets)
    best = Link(math.inf, 0, 1)
    for down, across, bounds in _blocks(clusters, lower_bounds):
        flat = bounds.reshape(-1) * (1 - MARGIN)
        places = xp.flatnonzero(flat < best.distance)
        places = places[xp.argsort(flat[places])]
        ascending, (i, j) = to_host(flat[places]), np.divmod(to_host(places), bounds.shape[1])
        firsts, seconds = down.start + i, across.start + j
        requests = sizes[firsts].cumsum()
        done, limit = 0, 1 + len(bounds) // CLUSTERS_PER_SEED
        while done < len(ascending) and ascending[done] < best.distance:
            fitting = int(requests.searchsorted(requests[done] + clusters.most_requests, "right"))
            stop = min(limit, fitting, int(ascending.searchsorted(best.distance)))
            best = min(best, _measure(clusters, firsts[done:stop], seconds[done:stop], greatest))
            done, limit = stop, len(ascending)
    return best


def _every_pair(clusters: Clusters, greatest: bool) -> Link:
    zeros = clusters.xp.zeros(clusters.k)
    return _branch_and_bound(clusters, lambda down, across: zeros[down, None] + zeros[across], greatest)


def least_centroid_distance(clusters: Clusters, centroids: Centroids) -> Link:
    return _least(clusters, _between(clusters, centroids, clusters.points.form))


def least_mean_to_centroids(clusters: Clusters, centroids: Centroids) -> Link:
    """The mean, over the rows of both clusters, of the distance to the other's centroid."""

    def sums(down: slice, across: slice) -> Array:
        gaps = Gaps(clusters.backend, centroids.take(across), clusters.points.form)
        width = across.stop - across.start
        return clusters.reduce_by_blocks(
            lambda rows: clusters.weigh(gaps(clusters.points.block(rows)), rows), width, "sum", down
        )

    def table(down: slice, across: slice) -> Array:
        there = sums(down, across)
        back = there if down == across else sums(across, down)
        return (there + back.T) / (clusters.masses[down, None] + clusters.masses[across])

    return _least(clusters, table)


def least_mean_distance(clusters: Clusters) -> Link:
    xp, form = clusters.xp, clusters.points.form
    if has_moments(clusters):
        return _least(clusters, _mean_squares(clusters))
    if not clusters.source.has_bounds:
        return _every_pair(clusters, greatest=False)
    between = _between(clusters, clusters.centroids, form)
    if form is not Form.EUCLIDEAN or 8 * shapes_ns(clusters) > clusters.n**2 * clusters.costs.pair:
        return _branch_and_bound(clusters, between, greatest=False)
    # The bound for one row is convex in that row, and so holds from a centroid for the mean over its rows.
    inner = find_shapes(clusters)[0].radii
    return _branch_and_bound(
        clusters,
        lambda down, across: xp.hypot(between(down, across), xp.maximum(inner[down, None], inner[across])),
        greatest=False,
    )


def least_greatest_distance(clusters: Clusters) -> Link:
    form = clusters.points.form
    if not clusters.source.has_bounds:
        return _every_pair(clusters, greatest=True)
    if not form.sums_squares:
        return _branch_and_bound(clusters, _between(clusters, clusters.centroids, form), greatest=True)
    squares = _mean_squares(clusters)
    return _branch_and_bound(clusters, lambda down, across: squares(down, across) ** (form.degree / 2), greatest=True)
