"""Mean Manhattan distances in closed form.

Along one feature, the sum of distances from x to a cluster is linear between the cluster's sorted values. With r of its
m values below x, it is (2r - m) x + total - 2 (sum of the lowest r).
"""

import numpy as np

from gpuclust.backends.base import GroupMeans
from gpuclust.engine.clusters import Clusters
from gpuclust.inputs.points import FLOAT64
from gpuclust.runtime.workspace import Array, slices

# Prefix sums are taken in integers, a cluster's magnitudes adding up to 2**this. Unlike floats they are then exact
# beside clusters of any other scale, and the same in whatever order a GPU adds them.
FIXED_POINT_BITS = 60


def prefix_sums_ns(clusters: Clusters) -> float:
    costs = clusters.costs
    return clusters.d * (clusters.n * (14 * clusters.k + 300) * costs.entry + 20 * costs.call)


def _sums_along(clusters: Clusters, among: slice, ascending: Array, places: Array) -> Array:
    """Clusters ``among`` by all rows, for the feature on which row ``i`` has the value ``ascending[places[i]]``."""
    backend, xp, n = clusters.backend, clusters.xp, clusters.n
    members = slice(*clusters.offsets[[among.start, among.stop]].tolist())
    owners = clusters.labels[members] - among.start
    cuts, sizes = clusters.cuts[among.start : among.stop + 1] - members.start, clusters.sizes[among]
    marks = xp.sort(owners * n + places[members])
    values = ascending[marks - owners * n]
    medians = values[cuts[:-1] + sizes // 2]
    values -= medians[owners]

    steps = xp.maximum(backend.reduce_ranges(xp.abs(values), cuts, "sum") * 2.0**-FIXED_POINT_BITS, 1e-300)
    running = xp.concatenate([xp.zeros(1, np.int64), xp.rint(values / steps[owners]).astype(np.int64).cumsum()])
    # A cluster of m rows has m + 1 lines: the first lies before all of its values.
    lines = xp.arange(len(values) + len(sizes))
    line_owners = xp.searchsorted(cuts[1:] + xp.arange(1, len(cuts)), lines, side="right")
    below, first, last = lines - line_owners, cuts[line_owners], cuts[line_owners + 1]
    slopes = (2 * below - first - last).astype(FLOAT64)
    intercepts = (running[last] + running[first] - 2 * running[below]) * steps[line_owners]

    passed = xp.zeros((len(sizes), n), np.int64)
    passed.reshape(-1)[marks] = 1
    passed[1:, 0] += 1
    line = passed.cumsum().reshape(-1, n)
    sums = ascending - medians[:, None]
    sums *= slopes.take(line)
    sums += intercepts.take(line)
    return sums.take(places, axis=1)


def by_prefix_sums(clusters: Clusters) -> GroupMeans:
    backend, xp, n = clusters.backend, clusters.xp, clusters.n

    def sort_feature(feature: int) -> tuple[Array, Array]:
        values = xp.ascontiguousarray(clusters.points.values[:, feature])
        order = xp.argsort(values)
        places = xp.empty(n, np.int32 if n < 2**31 else np.int64)
        places[order] = xp.arange(n)
        return values[order], places

    features = list(backend.map(sort_feature, range(clusters.d)))

    def means_to(among: slice) -> tuple[slice, GroupMeans]:
        sums = xp.zeros((among.stop - among.start, n))
        for ascending, places in features:
            sums += _sums_along(clusters, among, ascending.astype(FLOAT64, copy=False), places)
        members = slice(*clusters.offsets[[among.start, among.stop]].tolist())
        own = clusters.labels[members] - among.start, xp.arange(members.start, members.stop)
        own_sums = sums[own]
        sums[own] = xp.inf
        sums /= clusters.sizes[among, None]
        return members, GroupMeans(own_sums, sums.min(axis=0), among.start + sums.argmin(axis=0))

    result = GroupMeans(xp.empty(n), xp.full(n, xp.inf), xp.zeros(n, np.int64))
    at_once = min(
        min(backend.preferred_entries, backend.most_entries) // n, -(-clusters.k // (2 * backend.workers - 1))
    )
    backend.progress.begin("Mean distances", n)
    for members, part in backend.map(means_to, slices(clusters.k, at_once)):
        result.own_sum[members] = part.own_sum
        xp.copyto(result.closest, part.closest, where=part.least_mean < result.least_mean)
        xp.minimum(result.least_mean, part.least_mean, out=result.least_mean)
        backend.progress.advance(len(part.own_sum))
    return result
