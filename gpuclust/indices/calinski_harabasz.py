"""The variance ratio: Calinski and Harabasz (1974), https://doi.org/10.1080/03610927408827101."""

from typing import Any

from gpuclust.backends.retry import retried
from gpuclust.engine.clusters import Clusters
from gpuclust.indices.inertia import within_squares
from gpuclust.indices.problem import Problem, ratio
from gpuclust.inputs.errors import UndefinedError
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import Default, warn_of_noise
from gpuclust.inputs.metrics import EUCLIDEAN


def calinski_harabasz_of(clusters: Clusters, norm: Form = Form.EUCLIDEAN) -> float:
    centroids, n, k = clusters.centroids, float(clusters.masses.sum()), clusters.k
    if n <= k:
        raise UndefinedError(f"The Calinski-Harabasz index needs a total weight above its {k} clusters, but has {n:g}.")
    places = (centroids.anchors - centroids.anchors[0]) + (centroids.shifts - centroids.shifts[0])
    places -= (places * clusters.masses[:, None]).sum(axis=0) / n
    squared_norms = norm.rootless.lengths(clusters.xp, places) ** (2 // norm.rootless.degree)
    between = float((clusters.masses * squared_norms).sum())
    return ratio(between / (k - 1), within_squares(clusters, norm) / (n - k))


@retried
def calinski_harabasz_score(
    X: Any, labels: Any, *, sample_weight: Any = None, noise: Any = Default.NOISE, backend: str | None = None
) -> float:
    """Compute the variance between clusters over that within them; higher is better. The parameters are `silhouette`'s.

    Examples
    --------
    >>> calinski_harabasz_score([0, 1, 10, 11], [0, 0, 1, 1])
    200.0
    """
    problem = Problem.read(X, labels, EUCLIDEAN, noise, sample_weight)
    warn_of_noise(problem.partition, noise, "the Calinski-Harabasz index leaves out")
    with problem.scatter(backend) as clusters:
        return calinski_harabasz_of(clusters)
