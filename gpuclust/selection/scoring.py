"""The indices of each of many labelings of one table, with the work shared between indices."""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from gpuclust.engine.cluster_sums import ClusterSums
from gpuclust.engine.clusters import Clusters
from gpuclust.engine.shared_links import SharedLinks
from gpuclust.engine.sharing import by_cells
from gpuclust.indices.calinski_harabasz import calinski_harabasz_of
from gpuclust.indices.dataset import Dataset
from gpuclust.indices.davies_bouldin import davies_bouldin_of
from gpuclust.indices.dbcv import dbcv_of
from gpuclust.indices.dunn_parts import Parts
from gpuclust.indices.inertia import inertia_of
from gpuclust.indices.problem import ratio
from gpuclust.indices.purity import pure_rows
from gpuclust.indices.sampling import Estimate, Sampler
from gpuclust.indices.silhouette import estimate_silhouette, explanation, team_sums
from gpuclust.indices.silhouette_result import Silhouette
from gpuclust.inputs.errors import UndefinedError, counted
from gpuclust.inputs.labels import Labeling, Partition
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import HostArray
from gpuclust.selection.catalog import AGAINST_TRUTH, BY_REFITTING, DUNN_VARIANTS

FROM_CENTROIDS = {"inertia": inertia_of, "calinski_harabasz": calinski_harabasz_of, "davies_bouldin": davies_bouldin_of}


@dataclass
class Sheet:
    """One labeling's values by column, and the reasons for those that are undefined."""

    scores: dict[str, float] = field(default_factory=dict)
    reasons: dict[str, list[str]] = field(default_factory=dict)

    def enter(self, index: str, value: float, reason: str) -> None:
        self.scores[index] = value
        if math.isnan(value):
            self.reasons.setdefault(reason, []).append(index)

    @property
    def notes(self) -> list[str]:
        return [f"{reason} (no {', '.join(indices)})" for reason, indices in self.reasons.items()]


def adjusted_rand(codes: HostArray, others: HostArray) -> float:
    from sklearn.metrics import adjusted_rand_score

    return float(adjusted_rand_score(codes, others))


def _against_truth(index: str, truth: Labeling, labeling: Labeling) -> float:
    from sklearn.metrics import normalized_mutual_info_score

    if index in ("ari", "nmi") and labeling.weights is not None:
        raise UndefinedError("scikit-learn's comparisons cannot use sample_weight")
    if index == "ari":
        return adjusted_rand(truth.codes, labeling.codes)
    if index == "nmi":
        return float(normalized_mutual_info_score(truth.codes, labeling.codes))
    return ratio(pure_rows(truth, labeling), labeling.total if index == "purity" else float(labeling.masses.sum()))


class Scorer:
    """It holds no data set, and so can travel to a worker, where it keeps what that worker's tasks share."""

    def __init__(
        self, labelings: Sequence[Labeling], indices: Sequence[str], sampler: Sampler | None, truth: Labeling | None
    ) -> None:
        self.labelings, self._sampler, self._truth = labelings, sampler, truth
        self.indices = [index for index in indices if index not in BY_REFITTING]
        self.is_exact = "silhouette" in indices and sampler is None
        self._sound = [place for place, each in enumerate(labelings) if not each.is_degenerate]
        self._coming = [labelings[place] for place in self._sound]
        self.links = SharedLinks()
        self._team_sums: dict[tuple[int, ...], ClusterSums] = {}
        self._highest = -math.inf
        self.leader: dict[Labeling, Callable[[], Silhouette]] = {}
        """The highest silhouette that was computed row by row. It is the one that users most often ask for."""

    def team_sums(self, dataset: Dataset, members: Sequence[int]) -> ClusterSums:
        """For one pass that these labelings share. It is kept until other work comes."""
        if (key := tuple(members)) not in self._team_sums:
            self._team_sums.clear()
            team = [self.labelings[each] for each in members]
            self._team_sums[key] = team_sums(dataset.backend, dataset.points(dataset.metric), team, by_cells(team))
        return self._team_sums[key]

    def estimate(self, dataset: Dataset, labeling: Labeling, clusters: Clusters, partition: Partition) -> Estimate:
        found = estimate_silhouette(clusters, partition, self._sampler)
        if found[0].total > self._highest:
            self._highest = found[0].total
            self.leader = {labeling: explanation(clusters, partition, found, dataset.table.index)}
        return found[0]

    def sheet(self, dataset: Dataset, place: int, shared_total: float | None) -> Sheet:
        """This is called inside ``with backend:``."""
        self._team_sums.clear()
        sheet, n = Sheet(), (labeling := self.labelings[place]).total
        partition = cache(labeling.partition)
        clusters_by_id: dict[int, Clusters] = {}

        def group_points(points: Points) -> Clusters:
            if id(points) not in clusters_by_id:
                clusters_by_id[id(points)] = dataset.group_points(partition(), points)
            return clusters_by_id[id(points)]

        def get_clusters(metric: Metric) -> Clusters:
            return group_points(dataset.points(metric))

        parts = cache(partial(Parts, labeling, dataset.metric, shared=self.links))

        def value(index: str) -> float:
            if self._truth is not None and index in AGAINST_TRUTH:
                return _against_truth(index, self._truth, labeling)
            if not labeling.n_clusters:
                return 0.0 if index == "inertia" else math.nan
            if labeling.is_degenerate and index != "inertia":
                raise UndefinedError(
                    f"{counted(labeling.n_clusters, 'cluster')} in {counted(labeling.n_clustered, 'row')}"
                )
            if index in FROM_CENTROIDS:
                points, norm = dataset.get_centroid_points()
                return FROM_CENTROIDS[index](group_points(points), norm)
            if index in DUNN_VARIANTS:
                return parts(get_clusters(dataset.metric)).score(*DUNN_VARIANTS[index])
            if index == "dbcv":
                return dbcv_of(dataset.backend, dataset.points(dataset.metric), labeling)
            if shared_total is not None:
                return shared_total / n
            total, low, high = self.estimate(dataset, labeling, get_clusters(dataset.metric), partition())
            if self._sampler is not None:
                sheet.scores.update(silhouette_low=low / n, silhouette_high=high / n)
            return total / n

        for index in self.indices:
            try:
                sheet.enter(index, value(index), "all rows are noise" if labeling.is_degenerate else "rows coincide")
            except UndefinedError as error:
                sheet.enter(index, math.nan, str(error))
        if "dunn" in self.indices and not labeling.is_degenerate:
            self.links.consider(get_clusters(dataset.metric), self._coming[bisect(self._sound, place) :])
        return sheet
