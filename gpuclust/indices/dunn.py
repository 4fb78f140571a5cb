"""The Dunn index in the forms of Bezdek and Pal (1998), https://doi.org/10.1109/3477.678624."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpuclust.backends.retry import retried
from gpuclust.indices.dunn_parts import SEPARATIONS, SPREADS, Parts
from gpuclust.indices.problem import Problem
from gpuclust.inputs.labels import Default, warn_of_noise
from gpuclust.inputs.metrics import read_metric
from gpuclust.runtime.config import check_choice

if TYPE_CHECKING:
    import pandas

NOISE_FATE = "the Dunn index leaves out"


@dataclass(frozen=True)
class Dunn:
    """The Dunn index of one labeling, and the clusters that decide it."""

    score: float
    """``separation`` over ``spread``."""
    separation: float
    """The least distance between two clusters."""
    spread: float
    """The greatest spread of one cluster."""
    closest_clusters: tuple[Any, Any]
    widest_cluster: Any
    coverage: float
    """The share of rows that are not noise. Noise is left out."""
    backend: str
    """What ran: "numpy" or "cuda"."""


def _dunn(problem: Problem, inter: str, intra: str, backend: str | None) -> Dunn:
    check_choice("inter", inter, SEPARATIONS)
    check_choice("intra", intra, SPREADS)
    label = problem.partition.label
    with problem.clusters(backend) as clusters:
        parts = Parts.of(problem, clusters)
        separation, spread = parts.link(SEPARATIONS[inter]), parts.link(SPREADS[intra])
        return Dunn(
            score=parts.score(inter, intra),
            separation=clusters.points.restore(separation.distance),
            spread=clusters.points.restore(spread.distance),
            closest_clusters=(label(separation.first), label(separation.second)),
            widest_cluster=label(spread.first),
            coverage=problem.partition.coverage,
            backend=clusters.backend.name,
        )


@retried
def dunn(
    X: Any,
    labels: Any,
    *,
    inter: str = "single",
    intra: str = "diameter",
    metric: Any = "euclidean",
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> Dunn:
    """Compute the exact Dunn index: the least ``inter`` between two clusters over the greatest ``intra`` of one.

    Parameters
    ----------
    X, labels, metric, sample_weight, noise, backend, **options
        As for `silhouette`.
    inter : {"single", "complete", "average", "centroid", "average_centroid"}
        The least, greatest or mean distance between two clusters' rows; the distance of their centroids; or the mean
        distance from their rows to the other's centroid.
    intra : {"diameter", "average", "centroid"}
        The greatest or mean distance between a cluster's rows, or twice their mean distance to its centroid.

    Returns
    -------
    Dunn

    Examples
    --------
    >>> d = dunn([0, 1, 10, 12], ["low", "low", "high", "high"])
    >>> d.score, d.widest_cluster
    (4.5, 'high')
    """
    return _dunn(Problem.read(X, labels, read_metric(metric, options), noise, sample_weight), inter, intra, backend)


@retried
def dunn_score(
    X: Any,
    labels: Any,
    *,
    inter: str = "single",
    intra: str = "diameter",
    metric: Any = "euclidean",
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> float:
    """Compute the exact Dunn index, from 0 up; higher is better. The parameters are `dunn`'s.

    Examples
    --------
    >>> dunn_score([0, 1, 10, 11], [0, 0, 1, 1])
    9.0
    """
    problem = Problem.read(X, labels, read_metric(metric, options), noise, sample_weight)
    warn_of_noise(problem.partition, noise, NOISE_FATE)
    return _dunn(problem, inter, intra, backend).score


@retried
def dunn_table(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> "pandas.DataFrame":
    """Compute all 15 variants: a row for each ``inter`` and a column for each ``intra``. The parameters are `dunn`'s.

    Under a metric that has no centroids, the variants that need them are NaN.

    Examples
    --------
    >>> float(dunn_table([0, 1, 10, 11], [0, 0, 1, 1]).loc["complete", "diameter"])
    11.0
    """
    import pandas

    problem = Problem.read(X, labels, read_metric(metric, options), noise, sample_weight)
    warn_of_noise(problem.partition, noise, NOISE_FATE)
    with problem.clusters(backend) as clusters:
        parts = Parts.of(problem, clusters)

        def is_defined(inter: str, intra: str) -> bool:
            return clusters.source.form.has_norm or "centroid" not in inter + intra

        scores = [
            [parts.score(inter, intra) if is_defined(inter, intra) else math.nan for intra in SPREADS]
            for inter in SEPARATIONS
        ]
    return pandas.DataFrame(scores, pandas.Index(SEPARATIONS, name="inter"), pandas.Index(SPREADS, name="intra"))
