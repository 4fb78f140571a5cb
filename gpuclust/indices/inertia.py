"""Inertia: what k-means minimises."""

import math
from typing import Any

from gpuclust.backends.retry import retried
from gpuclust.engine.clusters import Clusters
from gpuclust.indices.problem import Problem
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import Default, warn_of_noise
from gpuclust.inputs.metrics import EUCLIDEAN


def within_squares(clusters: Clusters, norm: Form = Form.EUCLIDEAN) -> float:
    """The scaled inertia."""
    total = clusters.inertia if norm is Form.EUCLIDEAN else float(clusters.weigh(clusters.radii(norm) ** 2).sum())
    clusters.source.refuse_unresolved(math.sqrt(total))
    return total


def inertia_of(clusters: Clusters, norm: Form = Form.EUCLIDEAN) -> float:
    return within_squares(clusters, norm) * clusters.source.unit * clusters.source.unit


@retried
def inertia(
    X: Any, labels: Any, *, sample_weight: Any = None, noise: Any = Default.NOISE, backend: str | None = None
) -> float:
    """Compute the sum of squared Euclidean distances from rows to their centroids. The parameters are `silhouette`'s.

    It is defined for any number of clusters, and falls as they grow in number.

    Examples
    --------
    >>> inertia([0, 1, 10, 11], [0, 0, 1, 1])
    1.0
    """
    problem = Problem.read(X, labels, EUCLIDEAN, noise, sample_weight, may_be_degenerate=True)
    warn_of_noise(problem.partition, noise, "inertia leaves out")
    if not problem.partition.n_clusters:
        problem.table.refuse_non_finite()
        return 0.0
    with problem.scatter(backend) as clusters:
        return inertia_of(clusters)
