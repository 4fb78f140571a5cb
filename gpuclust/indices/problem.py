"""The way from a user's data and labels to the engine's clusters, shared by the indices."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.choice import backend_for
from gpuclust.engine.clusters import Clusters, Workers
from gpuclust.indices.dataset import Dataset, open_dataset
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import Labeling, Partition, read_labeling, refuse_misaligned
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.points import FLOAT32, FLOAT64, Points
from gpuclust.inputs.prepare import prepare
from gpuclust.inputs.subnormals import is_flushed
from gpuclust.inputs.tables import Table, read_table
from gpuclust.runtime.config import get_config

# Sums of squares of unscaled float64 data are safe within this range. On the CPU, those of float32 always are.
SAFE_SQUARES = 1e-250, 1e250
# Above this sum of squares, the subnormal float32 values that a GPU reads as 0 make no difference.
MIN_UNFLUSHED_SQUARES = 1e-50


def ratio(numerator: float, denominator: float) -> float:
    """A positive number over zero is inf, and zero over zero is NaN."""
    if denominator == 0:
        return math.inf if numerator > 0 else math.nan
    return numerator / denominator


@dataclass(frozen=True)
class Problem:
    table: Table
    partition: Partition
    metric: Metric

    @classmethod
    def read(
        cls, data: Any, labels: Any, metric: Metric, noise: Any, sample_weight: Any, *, may_be_degenerate: bool = False
    ) -> "Problem":
        table = read_table(data, metric, sample_weight)
        labeling = read_labeling(labels, noise, data, len(table)).weighted(table.weights)
        refuse_misaligned(labels, sample_weight, "labels", "sample_weight")
        if not may_be_degenerate:
            labeling.refuse_degenerate()
        return cls(table, labeling.partition(), metric)

    def on(self, backend: Backend, metric: Metric, workers: Workers | None = None) -> Clusters:
        (points,) = prepare(backend, [self.table], metric, self.partition.clustered)
        return Clusters(backend, points, self.partition.offsets, workers=workers)

    @contextmanager
    def clusters(self, backend: str | None) -> Iterator[Clusters]:
        """The rows that are not noise, on a backend that is ready for work."""
        if get_config()["client"] is None:
            with backend_for(backend, self.metric, self.table) as chosen:
                yield self.on(chosen, self.metric)
            return
        dataset = open_dataset(self.table, self.metric, backend)
        with dataset.backend as chosen:
            yield self.on(chosen, self.metric, LabelledWorkers(dataset, self.partition))

    @contextmanager
    def scatter(self, backend: str | None, *, by_cluster: bool = False) -> Iterator[Clusters]:
        """As `clusters`, for work on centroids alone. That is so quick that a scaled copy would be most of it.

        Only the sum of all squares is sure to be accurate, unless ``by_cluster``.
        """
        with backend_for(backend, self.metric, self.table, work="one pass") as chosen:
            yield self._unscaled(chosen, by_cluster) or self.on(chosen, self.metric)

    def _unscaled(self, backend: Backend, by_cluster: bool) -> Clusters | None:
        """On the caller's own array, if the outcome shows that it was finite and needed no scaling."""
        dtype = self.table.values.dtype
        is_plain = self.table.weights is None and not self.table.is_sparse and not self.partition.n_noise
        is_reachable = backend.xp is np or not self.table.is_streamed_by(backend)
        if not (dtype in (FLOAT32, FLOAT64) and is_plain and is_reachable):
            return None
        points = Points(backend.asarray(self.table.values), Form.EUCLIDEAN, dtype)
        clusters = Clusters(backend, points, self.partition.offsets, self.partition.order)
        largest = clusters.inertia + float(Form.SQUARED.lengths(backend.xp, clusters.centroids.anchors).sum())
        least = float(clusters.reduce(clusters.radii(Form.SQUARED), "sum").min()) if by_cluster else clusters.inertia
        if is_flushed(backend.xp, dtype) and least < MIN_UNFLUSHED_SQUARES:
            return None
        return clusters if largest < SAFE_SQUARES[1] and (dtype == FLOAT32 or least > SAFE_SQUARES[0]) else None


@dataclass
class _Labelled:
    """A labeling on a worker, with its sorted points for as long as tasks are about it."""

    labeling: Labeling
    opened: tuple[Problem, Clusters] | None = None


def _run_there[Result](dataset: Dataset, labelled: _Labelled, function: Callable[..., Result], *job: Any) -> Result:
    with dataset.backend as backend:
        if labelled.opened is None:
            problem = Problem(dataset.placed, labelled.labeling.partition(), dataset.metric)
            labelled.opened = problem, problem.on(backend, dataset.metric)
        return function(*labelled.opened, *job)


class LabelledWorkers:
    """The `Workers` of a Dask cluster, each with its own copy of one labeling's clusters."""

    def __init__(self, dataset: Dataset, labeling: Labeling) -> None:
        self._dataset, self._labelled, self.n_workers = dataset, _Labelled(labeling.ungrouped()), dataset.n_workers

    def __call__[Result](
        self, stage: str, function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        ended = self._dataset.map(_run_there, self._labelled, [(function, *job) for job in jobs])
        results = dict(self._dataset.backend.progress.counting(stage, ended, len(jobs)))
        return [results[place] for place in range(len(jobs))]
