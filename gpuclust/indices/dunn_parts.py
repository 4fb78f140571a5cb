"""The five separations and three spreads that the Dunn index's variants are ratios of."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from gpuclust.engine import cluster_pairs
from gpuclust.engine.centroids import Centroids
from gpuclust.engine.closest_pair import closest_pair
from gpuclust.engine.clusters import WHOLE, Clusters, Link, Share, Workers
from gpuclust.engine.diameter import greatest_diameter
from gpuclust.engine.mean_distances import own_sums
from gpuclust.engine.shared_links import SharedLinks
from gpuclust.indices.problem import Problem, ratio
from gpuclust.inputs.dense import onto_sphere
from gpuclust.inputs.errors import UndefinedError
from gpuclust.inputs.labels import Labeling
from gpuclust.inputs.metrics import Metric
from gpuclust.runtime.workspace import Array


@dataclass
class Parts:
    """What the separations and spreads are computed from, each once."""

    labeling: Labeling
    metric: Metric
    clusters: Clusters
    shared: SharedLinks = field(default_factory=SharedLinks)
    share: Share = WHOLE
    _links: dict[Callable[["Parts"], Link], Link] = field(default_factory=dict)

    @classmethod
    def of(cls, problem: Problem, clusters: Clusters) -> "Parts":
        return cls(problem.partition, problem.metric, clusters)

    def link(self, find: Callable[["Parts"], Link]) -> Link:
        if find not in self._links:
            workers = self.clusters.workers
            self._links[find] = find(self) if workers is None else self._by_workers(workers, find)
        return self._links[find]

    def _by_workers(self, workers: Workers, find: Callable[["Parts"], Link]) -> Link:
        """The classic index's two searches are cut up. Any other goes whole to one worker."""
        count = workers.n_workers if find in (_closest_pair, _greatest_diameter) else 1
        jobs = [(find, Share(number, count), self.clusters.source.unit) for number in range(count)]
        return (max if find is _greatest_diameter else min)(workers("Dunn index", _link_there, jobs))

    def score(self, inter: str, intra: str) -> float:
        separation, spread = self.link(SEPARATIONS[inter]).distance, self.link(SPREADS[intra]).distance
        self.clusters.source.refuse_unresolved(min(separation, spread))
        return ratio(separation, spread)

    @cached_property
    def centroids(self) -> Centroids:
        """The means of the rows. Under cosine and correlation: the means of the unit vectors, normalized again."""
        clusters, xp = self.clusters, self.clusters.xp
        if not clusters.source.form.has_norm:
            raise UndefinedError(
                f"Centroids have no meaning under the {self.metric} metric. Use a Dunn variant without them."
            )
        if not self.metric.on_sphere:
            return clusters.centroids
        means = clusters.centroids
        directions = onto_sphere(xp, means.anchors + means.shifts, replace(self.metric, centres_rows=False))
        directions /= clusters.points.unit
        undefined = xp.flatnonzero(~xp.isfinite(directions[:, 0]))
        if len(undefined):
            raise UndefinedError(
                f"The unit vectors of cluster {self.labeling.label(int(undefined[0]))!r} have a mean of zero, for "
                f"which the {self.metric} distance is undefined. Use a Dunn variant without centroids, or another "
                "metric."
            )
        return Centroids(directions, xp.zeros(directions.shape))

    def widest(self, spreads: Array) -> Link:
        spreads = self.clusters.xp.where(self.clusters.sizes > 1, spreads, 0.0)
        cluster = int(spreads.argmax())
        return Link(float(spreads[cluster]), cluster, cluster)


def _link_there(problem: Problem, clusters: Clusters, find: Callable[[Parts], Link], share: Share, unit: float) -> Link:
    link = find(replace(Parts.of(problem, clusters), share=share))
    return link._replace(distance=clusters.source.rescaled(link.distance, unit))


def _closest_pair(parts: Parts) -> Link:
    return parts.shared.known(parts.labeling, greatest=False) or closest_pair(parts.clusters, parts.share)


def _greatest_diameter(parts: Parts) -> Link:
    return parts.shared.known(parts.labeling, greatest=True) or greatest_diameter(parts.clusters, parts.share)


def _average_spread(parts: Parts) -> Link:
    clusters = parts.clusters
    return parts.widest(own_sums(clusters) / clusters.reduce(clusters.weigh(clusters.others().astype(float)), "sum"))


def _centroid_spread(parts: Parts) -> Link:
    clusters = parts.clusters
    return parts.widest(2 * clusters.mean(clusters.distances_to(parts.centroids, clusters.points.form)))


SEPARATIONS: dict[str, Callable[[Parts], Link]] = {
    "single": _closest_pair,
    "complete": lambda parts: cluster_pairs.least_greatest_distance(parts.clusters),
    "average": lambda parts: cluster_pairs.least_mean_distance(parts.clusters),
    "centroid": lambda parts: cluster_pairs.least_centroid_distance(parts.clusters, parts.centroids),
    "average_centroid": lambda parts: cluster_pairs.least_mean_to_centroids(parts.clusters, parts.centroids),
}
SPREADS: dict[str, Callable[[Parts], Link]] = {
    "diameter": _greatest_diameter,
    "average": _average_spread,
    "centroid": _centroid_spread,
}
