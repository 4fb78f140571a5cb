"""The silhouette: Rousseeuw (1987), https://doi.org/10.1016/0377-0427(87)90125-7."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backends.base import Backend, GroupMeans
from gpuclust.backends.retry import retried
from gpuclust.engine.cluster_sums import ClusterSums
from gpuclust.engine.clusters import Clusters, Scored, Workers
from gpuclust.engine.mean_distances import cheapest_route
from gpuclust.indices.problem import Problem
from gpuclust.indices.sampling import Estimate, Sampler
from gpuclust.indices.silhouette_result import Silhouette
from gpuclust.inputs.forms import Form
from gpuclust.inputs.labels import Default, Labeling, Partition, warn_of_noise
from gpuclust.inputs.metrics import read_metric
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import Array, HostArray, beside, slices, to_host

NOISE_FATE = "counts as 0 in the silhouette"
# On a Dask cluster. More tasks even out the workers and lose less with a dead one, but each plans its route anew.
TASKS_PER_WORKER, SHORTEST_TASK_NS = 8, 2e9
# A small cluster may grow, so long work is cut into this many at least.
SPARE_TASKS = 24

type Estimated = tuple[Estimate, HostArray | None, tuple[Array, ...]]
"""The sum of the silhouettes, the sampled positions among the sorted points if any, and their `_widths`."""


def _formula(xp: Any, own_sum: Array, others: Array, b: Array) -> tuple[Array, Array]:
    """s and a. A row alone in its cluster scores 0, as does one with a = b = 0."""
    a = xp.where(others > 0, own_sum / others, 0.0)
    scale = xp.maximum(a, b)
    return xp.where((others > 0) & (scale > 0), (b - a) / scale, 0.0), a


def blocks_for(n_rows: int, n_workers: int, ns: float) -> list[slice]:
    """Several for each worker, so that none waits long for the last, unless the work is too short for that."""
    count = min(max(n_workers, math.ceil(ns / SHORTEST_TASK_NS)), max(SPARE_TASKS, TASKS_PER_WORKER * n_workers))
    return slices(n_rows, -(-n_rows // count))


def _means_there(_: Problem, clusters: Clusters, rows: slice | HostArray, unit: float) -> list[HostArray]:
    rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    own_sum, b, neighbor = cheapest_route(clusters, Scored(clusters, None if len(rows) == clusters.n else rows)).run()
    own_sum, b = (to_host(clusters.source.rescaled(each, unit)) for each in (own_sum, b))
    return [own_sum, b, to_host(neighbor).astype(np.min_scalar_type(clusters.k))]


def _means_by_workers(clusters: Clusters, workers: Workers, rows: HostArray | None) -> GroupMeans:
    count, form = clusters.n if rows is None else len(rows), clusters.source.form
    # Closed forms take next to no time, and prefix sums as long for some rows as for all.
    ns = 0 if form in (Form.SQUARED, Form.MANHATTAN) else count * clusters.n * clusters.costs.pair
    blocks = blocks_for(count, workers.n_workers, ns)
    jobs = [(block if rows is None else rows[block], clusters.source.unit) for block in blocks]
    own_sum, b, neighbor = map(np.concatenate, zip(*workers("Mean distances", _means_there, jobs), strict=True))
    return GroupMeans(own_sum, b, neighbor.astype(np.int64))


def _widths(clusters: Clusters, rows: HostArray | None = None) -> tuple[Array, Array, Array, Array]:
    """s, a, b and the neighbour, for ``rows`` of the sorted points or for all."""
    scored = Scored(clusters, rows)
    own_sum, b, neighbor = (
        cheapest_route(clusters, scored).run()
        if clusters.workers is None
        else _means_by_workers(clusters, clusters.workers, rows)
    )
    values, a = _formula(clusters.xp, own_sum, clusters.others()[scored[:]], b)
    if clusters.points.resolution:
        clusters.points.refuse_unresolved(clusters.xp.maximum(a, b))
    return values, a, b, neighbor


def estimate_silhouette(clusters: Clusters, partition: Partition, sampler: Sampler | None) -> Estimated:
    sample = None if sampler is None else sampler.draw(partition, lambda rows: to_host(_widths(clusters, rows)[0]))
    if sample is None:
        widths = _widths(clusters)
        return Estimate(*[float(clusters.weigh(widths[0]).sum())] * 3), None, widths
    widths = _widths(clusters, sample.rows)
    return sample.estimate(to_host(widths[0])), sample.rows, widths


def team_sums(backend: Backend, points: Points, labelings: Sequence[Labeling], order: HostArray) -> ClusterSums:
    """For one pass over the points in ``order``."""
    codes, sizes = [each.codes[order] for each in labelings], [each.sizes for each in labelings]
    return ClusterSums(backend, points.take(backend.asarray(order)), codes, sizes)


def team_totals(backend: Backend, sums: ClusterSums, rows: HostArray | None = None) -> HostArray:
    """Each labeling's sum of silhouettes, over some rows or all."""

    def totals(own: Array, own_sums: Array, means: Array) -> Array:
        b = backend.reduce_ranges(means, sums.cuts, "min")
        return _formula(backend.xp, own_sums, sums.sizes[own] - 1, b)[0].sum(axis=1)

    return to_host(sum(sums.by_blocks(totals, rows)))


def _in_input_order(
    partition: Partition,
    estimate: Estimate,
    sampled: HostArray | None,
    widths: list[HostArray],
    backend: str,
    index: Any,
) -> Silhouette:
    rows, places, n = np.arange(len(partition.codes)), partition.clustered, partition.total
    if sampled is not None:
        rows, places = np.unique(partition.order[sampled], return_inverse=True)

    def ordered(values: HostArray, for_noise: float) -> HostArray:
        result = np.full(len(rows), for_noise, values.dtype)
        result[places] = values
        if partition.weights is not None and values.dtype.kind == "f":
            result[partition.weights == 0] = np.nan
        return result

    values, a, b, neighbor = map(ordered, widths, (0, np.nan, np.nan, partition.n_clusters))
    return Silhouette(
        score=estimate.total / n,
        score_clustered=estimate.total / float(partition.masses.sum()),
        coverage=partition.coverage,
        backend=backend,
        interval=(estimate.low / n, estimate.high / n),
        rows=rows,
        values=values,
        a=a,
        b=b,
        _neighbor=neighbor,
        _labeling=partition.ungrouped(),
        _index=partition.index if index is None else index,
    )


def explanation(clusters: Clusters, partition: Partition, found: Estimated, index: Any) -> Callable[[], Silhouette]:
    """What was ``found``, on the host, to be put in order if anyone asks."""
    (estimate, sampled, (values, a, b, neighbor)), restore = found, clusters.points.restore
    widths = list(map(to_host, (values, restore(a), restore(b), neighbor)))
    return partial(_in_input_order, partition, estimate, sampled, widths, clusters.backend.name, index)


@retried
def explain(problem: Problem, sampler: Sampler | None, backend: str | None) -> Silhouette:
    with problem.clusters(backend) as clusters:
        found = estimate_silhouette(clusters, problem.partition, sampler)
        return explanation(clusters, problem.partition, found, problem.table.index)()


@retried
def silhouette(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    tolerance: float | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> Silhouette:
    """Compute the silhouette, with what explains it. It is exact unless a sample is asked for.

    Parameters
    ----------
    X : array of shape (n, d) or (n,)
        Real numbers: an array or tensor on the host or a GPU, a data frame, a sparse matrix or a memory-mapped file.
        float32 is about twice as fast as float64.
    labels : array of shape (n,)
        The cluster of each row, as numbers, strings or categories.
    metric : str or callable
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "correlation" or "hamming";
        "precomputed" if ``X`` holds distances; and on the CPU, another of SciPy's or a function of two rows.
    sample_size : int, optional
        Score only this many rows, each against all rows, for an unbiased estimate with a 95% interval.
    tolerance : float, optional
        Or score as many as it takes for an interval of about this half-width.
    random_state : int, Generator or RandomState, optional
        Seeds the sample.
    sample_weight : array of shape (n,), optional
        How many times each row counts. One of weight 0 is left out, and its values are NaN.
    noise : label or None, default -1
        The label of rows that are in no cluster. With None, every label is a cluster.
    backend : {"auto", "numpy", "cuda"}, optional
        Overrides the setting of that name.
    **options
        The metric's own, such as ``p`` for "minkowski".

    Returns
    -------
    Silhouette

    Examples
    --------
    >>> s = silhouette([0, 1, 10, 11, 2], ["low", "low", "high", "high", "high"])
    >>> s.misassigned, s.neighbor[4]
    (array([4]), 'low')
    """
    problem = Problem.read(X, labels, read_metric(metric, options), noise, sample_weight)
    return explain(problem, Sampler.read(problem.table, sample_size, tolerance, random_state), backend)


@retried
def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> Array:
    """Compute each row's exact silhouette, as float64: a CuPy array if ``X`` is on a GPU. See `silhouette`.

    Examples
    --------
    >>> silhouette_samples([0, 1, 2, 10], [0, 0, 1, 3]).round(6)
    array([0.5, 0. , 0. , 0. ])
    """
    problem = Problem.read(X, labels, read_metric(metric, options), noise, sample_weight)
    warn_of_noise(problem.partition, noise, NOISE_FATE)
    with problem.clusters(backend) as clusters:
        values = clusters.xp.zeros(len(problem.table))
        if problem.table.weights is not None:
            values[clusters.backend.asarray(np.flatnonzero(problem.table.weights == 0))] = np.nan
        values[clusters.backend.asarray(problem.partition.clustered)] = _widths(clusters)[0]
        return beside(problem.table.values, values)


@retried
def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    tolerance: float | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> float:
    """Compute the mean silhouette, from -1 to 1; higher is better. The parameters are `silhouette`'s.

    Examples
    --------
    >>> round(silhouette_score([0, 1, 10, 11], [0, 0, 1, 1]), 6)
    0.899749
    """
    problem = Problem.read(X, labels, read_metric(metric, options), noise, sample_weight)
    warn_of_noise(problem.partition, noise, NOISE_FATE)
    sampler = Sampler.read(problem.table, sample_size, tolerance, random_state)
    with problem.clusters(backend) as clusters:
        return estimate_silhouette(clusters, problem.partition, sampler)[0].total / problem.partition.total
