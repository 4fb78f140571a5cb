"""Davies and Bouldin (1979), https://doi.org/10.1109/TPAMI.1979.4766909."""

from typing import Any

from gpuclust.backends.retry import retried
from gpuclust.engine.centroids import Gaps
from gpuclust.engine.clusters import Clusters
from gpuclust.indices.problem import Problem
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import Default, warn_of_noise
from gpuclust.inputs.metrics import EUCLIDEAN
from gpuclust.runtime.workspace import Array

# Centroids are rounded to about 1e-16 of their clusters' radii, so a ratio beyond this is one of equal centroids.
LARGEST_RATIO = 1e14


def davies_bouldin_of(clusters: Clusters, norm: Form = Form.EUCLIDEAN) -> float:
    xp, centroids = clusters.xp, clusters.centroids
    radii = clusters.mean(clusters.radii(norm))
    gaps_from = Gaps(clusters.backend, centroids, norm)

    def worst_ratios(some: slice) -> Array:
        gaps = gaps_from(centroids.anchors[some], centroids.shifts[some])
        gaps[xp.arange(len(gaps)), xp.arange(some.start, some.stop)] = xp.inf
        clusters.source.refuse_unresolved(gaps)
        return ((radii[some, None] + radii) / gaps).max(axis=1)

    worst = clusters.backend.by_rows(worst_ratios, clusters.k, clusters.k + clusters.d)
    return float(xp.where(worst > LARGEST_RATIO, xp.inf, worst).sum()) / clusters.k


@retried
def davies_bouldin_score(
    X: Any, labels: Any, *, sample_weight: Any = None, noise: Any = Default.NOISE, backend: str | None = None
) -> float:
    """Compute the Davies-Bouldin index, from 0 up; lower is better. The parameters are `silhouette`'s.

    It is the mean, over clusters, of the greatest ratio with another: their mean radii together over their centroids'
    distance.

    Examples
    --------
    >>> davies_bouldin_score([0, 1, 10, 11], [0, 0, 1, 1])
    0.1
    """
    problem = Problem.read(X, labels, EUCLIDEAN, noise, sample_weight)
    warn_of_noise(problem.partition, noise, "the Davies-Bouldin index leaves out")
    with problem.scatter(backend, by_cluster=True) as clusters:
        return davies_bouldin_of(clusters)
