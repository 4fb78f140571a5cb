"""One table, prepared on one backend for any number of labelings."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from gpuclust.backends.base import Backend
from gpuclust.backends.choice import Work, backend_for
from gpuclust.backends.retry import held_by_call
from gpuclust.engine.clusters import Clusters, Workers
from gpuclust.engine.landmark_mds import compute_mds_coordinates
from gpuclust.engine.neighborhood import Neighborhood
from gpuclust.indices.embedding import is_quadratic_form, whiten_table
from gpuclust.inputs.errors import UndefinedError
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import Partition
from gpuclust.inputs.metrics import EUCLIDEAN, Metric
from gpuclust.inputs.points import Points
from gpuclust.inputs.prepare import prepare
from gpuclust.inputs.standardize import standardized
from gpuclust.inputs.tables import Table
from gpuclust.runtime.config import BACKENDS, check_choice, get_config
from gpuclust.runtime.workspace import Array, HostArray

if TYPE_CHECKING:
    from gpuclust.distributed.site import Site

# The axes of an MDS embedding. More separate more clusters, and each takes 8 bytes for each row.
MAX_EMBEDDING_AXES = 64


class Dataset:
    """Its methods are called inside ``with backend:``, but for `map` and `apply`."""

    def __init__(self, backend: Backend, table: Table, metric: Metric = EUCLIDEAN) -> None:
        self.backend, self.table, self.metric = backend, table, metric
        self.placed = table.placed(backend)
        self._points: dict[Metric, Points] = {}
        self.site: Site | None = None
        """With a Dask client: its workers, which each hold a data set like this."""

    @property
    def n_workers(self) -> int:
        return 1 if self.site is None else max(1, len(self.site.threads))

    def map[Result](
        self, function: Callable[..., Result], common: Any, jobs: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Result]]:
        """Each job's position with ``function(dataset, common, *job)``: here and in order, or as the workers end them.

        The function is called outside ``with backend:``.
        """
        if self.site is None:
            yield from enumerate(function(self, common, *job) for job in jobs)
            return
        for outcome in self.site.map(function, common, jobs):
            self.backend.name = "+".join(sorted(self.site.backends))
            yield outcome

    def apply[Result](self, function: Callable[["Dataset", Any], Result], argument: Any) -> Result:
        """Work that is not cut up. One worker does it, if there are any."""
        ((_, result),) = self.map(function, argument, [()])
        return result

    def __len__(self) -> int:
        return len(self.table)

    def points(self, metric: Metric) -> Points:
        if self.table.is_distances and not metric.is_precomputed:
            raise UndefinedError("precomputed distances have no centroids")
        if metric not in self._points:
            (self._points[metric],) = prepare(self.backend, [self.placed], metric)
        return self._points[metric]

    @property
    def has_exact_embedding(self) -> bool:
        """Whether the distances of `euclidean_points` determine those of the metric exactly."""
        form = self.metric.form
        return form.sums_squares or is_quadratic_form(self.metric) or (form.has_norm and len(self.table.columns) == 1)

    @cached_property
    def euclidean_points(self) -> Points:
        """The rows in the Euclidean space that represents the metric: that of k-means and Ward.

        Under cosine and correlation these are unit vectors, and under a quadratic form, whitened rows. Any metric
        without an exact embedding is approximated by MDS.
        """
        if is_quadratic_form(self.metric):
            table = whiten_table(self.backend, self.table, self.metric)
        elif self.has_exact_embedding:
            points = self.points(self.metric)
            # The points of a spherical metric have length sqrt(1/2).
            unit = points.unit * math.sqrt(2) if self.metric.on_sphere else points.unit
            resolution = points.resolution ** (1 / points.form.degree)
            form = points.form.norm
            return points if form is points.form else replace(points, form=form, unit=unit, resolution=resolution)
        else:
            values = compute_mds_coordinates(self.backend, self.points(self.metric), MAX_EMBEDDING_AXES)
            table = Table(values, self.table.name, range(values.shape[1]), weights=self.table.weights)
        return Dataset(self.backend, table).euclidean_points

    def get_centroid_points(self) -> tuple[Points, Form]:
        """Return the points whose means are the centroids under the metric, and the norm that measures them exactly."""
        if self.has_exact_embedding:
            return self.euclidean_points, Form.EUCLIDEAN
        if not self.metric.form.has_norm:
            subject = "precomputed distances have" if self.table.is_distances else f"the {self.metric} metric has"
            raise UndefinedError(f"{subject} no centroids")
        return self.points(self.metric), self.metric.form

    @cached_property
    def neighborhood(self) -> Neighborhood:
        return Neighborhood(self.backend, self.points(self.metric))

    def clusters(self, partition: Partition, metric: Metric, workers: Workers | None = None) -> Clusters:
        return self.group_points(partition, self.points(metric), workers)

    def group_points(self, partition: Partition, points: Points, workers: Workers | None = None) -> Clusters:
        return Clusters(self.backend, points, partition.offsets, partition.clustered, workers)

    def replace_values(self, values: Array, metric: Metric) -> "Dataset":
        """Return an unweighted data set of ``values`` on the same backend."""
        return Dataset(self.backend, Table(values, self.table.name, range(values.shape[1])), metric)

    def subset(self, rows: HostArray) -> "Dataset":
        return Dataset(self.backend, self.table.subset(rows), self.metric)


def open_dataset(
    table: Table, metric: Metric, backend: str | None, standardize: bool = False, work: Work = "pairs"
) -> Dataset:
    """With a Dask client the workers get ``backend``, and this process keeps to NumPy."""
    client = get_config()["client"]
    with backend_for(backend if client is None else "numpy", metric, table, work=work) as chosen:
        dataset = Dataset(chosen, standardized(chosen, table) if standardize else table, metric)
    if client is not None:
        from gpuclust.distributed.site import Site

        check_choice("backend", backend := backend or get_config()["backend"], BACKENDS)
        theirs = partial(
            open_dataset, metric=metric, backend=None if backend == "auto" else backend, standardize=standardize
        )
        dataset.site = held_by_call.get().enter_context(closing(Site(client, table, theirs)))
    return dataset
