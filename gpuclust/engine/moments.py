"""Mean squared distances in closed form: the squared distance to the centroid, plus the cluster's mean square."""

from gpuclust.backends.base import GroupMeans
from gpuclust.engine.centroids import Gaps
from gpuclust.engine.clusters import Clusters, Scored
from gpuclust.engine.sparse_centroids import BYTES_PER_ENTRY
from gpuclust.inputs.forms import Form


def has_moments(clusters: Clusters) -> bool:
    """The centroids of sparse rows are dense, and many of them could outgrow the data by far."""
    fits = not clusters.source.is_sparse or BYTES_PER_ENTRY * clusters.k * clusters.d <= clusters.backend.memory
    return clusters.source.form is Form.SQUARED and fits


def by_moments(clusters: Clusters, scored: Scored | None = None) -> GroupMeans:
    backend, xp, scored = clusters.backend, clusters.xp, scored or Scored(clusters)
    points, count = clusters.points, scored.count
    means_from = Gaps(backend, clusters.centroids, Form.SQUARED, clusters.mean(clusters.radii(Form.SQUARED)))
    result = GroupMeans(xp.empty(count), xp.empty(count), xp.empty(count, xp.int64))

    def fill(places: slice) -> int:
        means = means_from(points.block(scored[places]))
        everyone, own = xp.arange(len(means)), clusters.labels[scored[places]]
        result.own_sum[places] = means[everyone, own] * clusters.masses[own]
        means[everyone, own] = xp.inf
        result.closest[places] = means.argmin(axis=1)
        result.least_mean[places] = means[everyone, result.closest[places]]
        return len(means)

    backend.progress.begin("Mean distances", count)
    for done in backend.map(fill, backend.blocks(count, clusters.k + points.width)):
        backend.progress.advance(done)
    return result
