"""The closest two rows in different clusters, by branch and bound.

For x in A and y in B, |x - y| is at least the gap between their projections on the line through the two centroids.
With the *lead* of x on B defined as |x - c_B|^2 - |x - c_A|^2, that gap is (lead of x + lead of y) / (2 |c_A - c_B|).
"""

from collections.abc import Iterable, Iterator

from gpuclust.engine.centroids import Gaps
from gpuclust.engine.clusters import MARGIN, WHOLE, Clusters, Link, Share
from gpuclust.inputs.forms import Form
from gpuclust.runtime.workspace import Array

# The rows nearest to a border are searched first, for a bound. More rows find a closer pair, at quadratic cost.
SEED_ROWS = 384
# The bounds take about this many array operations.
BOUNDS_CALLS = 300
# A pair costs this much more in scattered requests than in a dense search.
SCATTER_COST = 1.4


def among_rows(clusters: Clusters, kept: Array, share: Share = WHOLE) -> Link:
    """Search every pair of the ascending rows ``kept``, which lie in at least two clusters."""
    xp = clusters.xp
    starts = xp.searchsorted(kept, clusters.cuts[1:])[clusters.labels[kept]]
    rows = xp.flatnonzero(starts < len(kept))
    return clusters.extreme_link(kept, rows, starts[rows], xp.full(len(rows), len(kept)), False, share)


class _Projections:
    def __init__(self, clusters: Clusters) -> None:
        xp, centroids = clusters.xp, clusters.centroids
        self._clusters = clusters
        self._squares = Gaps(clusters.backend, centroids, Form.SQUARED)
        self._least_leads, self._borders = xp.empty(clusters.n), xp.empty(clusters.n, xp.int64)
        self._front = clusters.reduce_by_blocks(self._note_leads, clusters.k, "min")
        self._spans = 2 * xp.sqrt(self._squares(centroids.anchors, centroids.shifts)) * (1 + MARGIN)

    def _leads(self, rows: Array) -> Array:
        xp = self._clusters.xp
        leads = self._squares(self._clusters.points.values[rows])
        own = xp.arange(len(leads)), self._clusters.labels[rows]
        leads -= (leads[own] * (1 + MARGIN))[:, None]
        leads[own] = xp.inf
        return leads

    def _note_leads(self, rows: slice) -> Array:
        leads = self._leads(rows)
        self._borders[rows] = leads.argmin(axis=1)
        self._least_leads[rows] = leads[self._clusters.xp.arange(len(leads)), self._borders[rows]]
        return leads

    def seeds(self) -> Array:
        """Rows with the least bounds, and one row each of two clusters in case those all share one."""
        xp, own = self._clusters.xp, self._clusters.labels
        gaps = (self._least_leads + self._front[self._borders, own]) / self._spans[own, self._borders]
        count = min(SEED_ROWS, len(gaps)) - 1
        is_seed = gaps < xp.partition(gaps, count)[count]
        is_seed[self._clusters.cuts[:2]] = True
        return xp.flatnonzero(is_seed)

    def _screened(self, rows: Array, limits: Array) -> Iterator[tuple[Array, Array, Array]]:
        """By blocks: the rows near another cluster, each ``row * k + cluster`` for a later one, and their counts."""
        clusters, xp, k = self._clusters, self._clusters.xp, self._clusters.k

        def screen(block: slice) -> tuple[Array, Array, Array]:
            own = clusters.labels[some := rows[block]]
            is_near = self._leads(some) <= limits.take(own, axis=0)
            is_wanted = is_near & (own[:, None] < xp.arange(k))
            places = xp.flatnonzero(is_wanted)
            return some[is_near.any(axis=1)], some[places // k] * k + places % k, is_wanted.sum(axis=0)

        return clusters.backend.map(screen, clusters.backend.blocks(len(rows), k + clusters.d))

    def _batches(self, rows: Array, limits: Array) -> Iterator[Array]:
        parts: list[Array] = []
        for _, requests, _ in self._screened(rows, limits):
            if parts and sum(map(len, parts)) + len(requests) > self._clusters.most_requests:
                yield self._clusters.xp.concatenate(parts)
                parts = []
            parts.append(requests)
        yield self._clusters.xp.concatenate(parts)

    def requests(self, reach: float) -> tuple[Array, Array, Iterable[Array]]:
        """The rows that may be within ``reach`` of another cluster, each cluster's number of requests, and those.

        They come in batches. If they are too many to keep, they are found again when they are needed.
        """
        clusters, xp = self._clusters, self._clusters.xp
        limits = self._spans * reach - self._front.T
        rows = xp.flatnonzero(self._least_leads <= limits.max(axis=1)[clusters.labels])
        kept, requests, demand, count = [], list[Array](), 0, 0
        for near, wanted, each in self._screened(rows, limits):
            kept.append(near)
            demand, count = demand + each, count + len(wanted)
            requests = [*requests, wanted] if count <= clusters.most_requests else []
        rows = xp.concatenate(kept)
        return rows, demand, [xp.concatenate(requests)] if requests else self._batches(rows, limits)


def by_bounds(clusters: Clusters, share: Share = WHOLE) -> Link:
    xp, form = clusters.xp, clusters.points.form
    projections = _Projections(clusters)
    seed = among_rows(clusters, projections.seeds())
    if seed.distance == 0:
        return seed
    # The greatest Euclidean length of a difference that could be as short as the seed's, in the metric's own terms.
    reach = seed.distance ** (1 / form.degree) * clusters.d ** max(0.0, 0.5 - 1 / form.power)
    kept, demand, batches = projections.requests(reach * (1 + MARGIN))
    cuts = xp.searchsorted(kept, clusters.cuts)
    counts = cuts[1:] - cuts[:-1]
    if SCATTER_COST * float((demand * (counts + clusters.d)).sum()) > (len(kept) ** 2 - float((counts**2).sum())) / 2:
        return among_rows(clusters, kept, share)
    best = seed
    for requests in batches:
        rows, wanted = requests // clusters.k, requests % clusters.k
        order = clusters.by_cluster(wanted)
        if len(order := order[counts[wanted[order]] > 0]):
            rows, wanted = xp.searchsorted(kept, rows[order]), wanted[order]
            best = min(best, clusters.extreme_link(kept, rows, cuts[wanted], cuts[wanted + 1], False, share))
    return best


def closest_pair(clusters: Clusters, share: Share = WHOLE) -> Link:
    costs = clusters.costs
    bounds_ns = 2 * clusters.gaps_ns() + BOUNDS_CALLS * costs.call
    if (
        clusters.source.has_bounds
        and 4 * bounds_ns < clusters.n**2 * costs.pair
        and clusters.k**2 <= clusters.backend.memory // 64
    ):
        return by_bounds(clusters, share)
    return among_rows(clusters, clusters.xp.arange(clusters.n), share)
