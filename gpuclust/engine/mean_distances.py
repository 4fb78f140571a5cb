"""Each row's mean distance to its own cluster and to the closest other one, by the cheapest exact route."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import GroupMeans
from gpuclust.engine.cluster_sums import ClusterSums, cluster_sums_ns
from gpuclust.engine.clusters import Clusters, Scored
from gpuclust.engine.moments import by_moments, has_moments
from gpuclust.engine.prefix_sums import by_prefix_sums, prefix_sums_ns
from gpuclust.engine.pruning import REQUEST_ENTRIES, best_bounds, by_pruning, setup_ns
from gpuclust.inputs.forms import Form
from gpuclust.inputs.rows import Rows
from gpuclust.runtime.workspace import Array


class Route(NamedTuple):
    ns: float
    run: Callable[[], GroupMeans]
    is_pruned: bool = False


def by_dense_pass(clusters: Clusters) -> GroupMeans:
    clusters.backend.progress.begin("Mean distances", clusters.n**2)
    return clusters.backend.group_means(clusters.points, clusters.offsets)


def by_dense_rows(clusters: Clusters, scored: Scored) -> GroupMeans:
    """Some rows against all."""
    xp, sizes = clusters.xp, np.diff(clusters.offsets)
    sums = ClusterSums(clusters.backend, clusters.points, [np.repeat(np.arange(clusters.k), sizes)], [sizes])

    def summarise(own: Array, own_sums: Array, means: Array) -> GroupMeans:
        return GroupMeans(own_sums[0], means.min(axis=0), means.argmin(axis=0))

    clusters.backend.progress.begin("Mean distances", scored.count * clusters.n)
    return GroupMeans(*map(xp.concatenate, zip(*sums.by_blocks(summarise, scored.on_host), strict=True)))


def by_all_sums(clusters: Clusters, scored: Scored) -> GroupMeans:
    """The same with a request for each row and cluster. It takes weights, and on a GPU nothing per pair is stored."""
    clusters.backend.progress.begin("Mean distances", scored.count * clusters.n)
    return clusters.backend.means_by_sums(clusters.points, clusters.offsets, clusters.masses, scored[:], scored.count)


def dense_pass_ns(clusters: Clusters) -> float:
    costs, n = clusters.costs, clusters.n
    return n * n * costs.pair / (2 if costs.shares_mirrors else 1) + 3 * n * clusters.k * costs.entry


def cheapest_route(clusters: Clusters, scored: Scored) -> Route:
    """The results of each are for the ``scored`` rows, in order."""
    points = clusters.points
    if has_moments(clusters):
        return Route(scored.share * clusters.gaps_ns(), lambda: by_moments(clusters, scored))
    if scored.on_host is None:
        dense = Route(dense_pass_ns(clusters), lambda: by_dense_pass(clusters))
    else:
        rows_ns = scored.share * cluster_sums_ns(clusters.backend, clusters.points, 1, clusters.n, clusters.k)
        sums_ns = scored.count * (
            clusters.n * clusters.costs.pair + clusters.k * REQUEST_ENTRIES * clusters.costs.entry
        )
        dense = Route(sums_ns + clusters.k * clusters.costs.group, lambda: by_all_sums(clusters, scored))
        if points.weights is None and rows_ns < dense.ns:
            dense = Route(rows_ns, lambda: by_dense_rows(clusters, scored))
    if not points.has_bounds:
        return dense
    # Prefix sums hold every feature sorted.
    has_prefix_sums = points.form is Form.MANHATTAN and points.weights is None and not isinstance(points.values, Rows)
    closed = Route(
        prefix_sums_ns(clusters) if has_prefix_sums else math.inf,
        lambda: GroupMeans(*(each[scored[:]] for each in by_prefix_sums(clusters))),
    )
    if (bounds := best_bounds(clusters, scored, min(dense.ns, closed.ns))) is not None:
        return Route(bounds.forecast.ns + setup_ns(clusters, scored), lambda: by_pruning(bounds), is_pruned=True)
    return closed if closed.ns < dense.ns else dense


def own_sums(clusters: Clusters) -> Array:
    """For each cluster, the sum of distances over its ordered pairs of rows."""
    if has_moments(clusters):
        return 2 * clusters.masses * clusters.reduce(clusters.weigh(clusters.radii(Form.SQUARED)), "sum")
    clusters.backend.progress.begin("Spreads", (np.diff(clusters.offsets) ** 2).sum())
    rows = clusters.xp.arange(clusters.n)
    sums = clusters.backend.sums(clusters.points, clusters.offsets, rows, clusters.labels)
    return clusters.reduce(clusters.weigh(sums), "sum")
