"""The farthest two rows in one cluster, by branch and bound."""

from gpuclust.engine.centroids import Centroids
from gpuclust.engine.clusters import MARGIN, WHOLE, Clusters, Link, Share
from gpuclust.inputs.points import FLOAT64
from gpuclust.runtime.workspace import Array


def _outer_rows(clusters: Clusters) -> Array:
    """Those that could be an end of the greatest diameter, unless that is 0."""
    xp, labels, norm = clusters.xp, clusters.labels, clusters.points.form.norm
    radii = clusters.radii(norm)
    ends = clusters.greatest_rows(radii)
    end_rows = clusters.points.values[ends].astype(FLOAT64)
    # A cluster's outermost row is nearly always one end of its diameter, and so gives a good bound.
    reaches = clusters.distances_to(Centroids(end_rows, xp.zeros(end_rows.shape)), norm)
    reach = float(reaches.max())
    return xp.flatnonzero((radii + radii[ends][labels] >= reach * (1 - MARGIN)) & (reaches.max() > 0))


def greatest_diameter(clusters: Clusters, share: Share = WHOLE) -> Link:
    xp, labels = clusters.xp, clusters.labels
    kept = _outer_rows(clusters) if clusters.source.has_bounds else xp.arange(clusters.n)
    if not len(kept) or clusters.n == clusters.k:
        return Link(0.0, 0, 0)
    stops = xp.searchsorted(kept, clusters.cuts[1:])[labels[kept]]
    rows = xp.flatnonzero(xp.arange(1, len(kept) + 1) < stops)
    return clusters.extreme_link(kept, rows, rows + 1, stops[rows], True, share)
