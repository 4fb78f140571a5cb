"""Density-based clustering validation: Moulavi et al. (2014), https://doi.org/10.1137/1.9781611973440.96."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuclust.backends.base import Backend
from gpuclust.backends.graph import Graph
from gpuclust.backends.retry import retried
from gpuclust.engine.clusters import Clusters
from gpuclust.engine.core_distances import core_distances
from gpuclust.engine.search import search
from gpuclust.engine.space import Space
from gpuclust.engine.spanning_tree import Edges, lightest, spanning_forest
from gpuclust.indices.problem import Problem
from gpuclust.inputs.errors import UndefinedError
from gpuclust.inputs.labels import Default, Labeling, warn_of_noise
from gpuclust.inputs.metrics import read_metric
from gpuclust.inputs.points import Points
from gpuclust.runtime.workspace import HostArray

if TYPE_CHECKING:
    import pandas

# A smaller cluster's tree has no internal row.
LEAST_ROWS = 3


class Densities(NamedTuple):
    """For each cluster. One that is too small, or has no other to be separated from, has validity 0."""

    validity: HostArray
    sparseness: HostArray
    separation: HostArray
    neighbor: HostArray
    """-1 for none."""


def _hosts_of_copies(space: Space, graph: Graph, tree: Edges, cores: HostArray) -> HostArray:
    """Where a point's further copies join the tree: as leaves, so at a denser point within reach, or else its own."""
    both_ways = tree.joined(tree._replace(rows=tree.columns, columns=tree.rows))
    first = lightest(graph, both_ways.take(space.counts[both_ways.rows] > 1), len(space))
    first = first.take((first.weights == cores[first.rows]) & (cores[first.columns] < cores[first.rows]))
    hosts = np.arange(len(space))
    hosts[first.rows] = first.columns
    return hosts


def _sparseness(space: Space, cores: HostArray, k: int) -> tuple[HostArray, HostArray]:
    """The heaviest internal edge of each cluster's tree, or of all if none is internal. Also the internal points."""
    n, tree = len(space), spanning_forest(space, cores)
    hosts = _hosts_of_copies(space, Graph(np.arange(n), space.ranks, cores=cores), tree, cores)
    degrees = np.bincount(np.concatenate([tree.rows, tree.columns]), minlength=n) + np.bincount(
        hosts, space.counts - 1, n
    )
    is_internal = degrees > 1
    inner, overall = np.full(k, -1.0), np.zeros(k)
    for heaviest, edges in (inner, tree.take(is_internal[tree.rows] & is_internal[tree.columns])), (overall, tree):
        np.maximum.at(heaviest, space.homes[edges.rows], edges.weights)
    return np.where(inner < 0, overall, inner), np.flatnonzero(is_internal)


def _separations(space: Space, cores: HostArray, internal: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Clusters, the clusters that they come closest to at internal points, and the mutual reachability there."""
    inner = space.only(internal)
    place, rows, k = space.backend.asarray, inner.graph.parts, int(inner.homes[-1]) + 1
    graph = inner.graph._replace(parts=place(inner.homes), cores=place(cores[internal]))
    found, _ = search(inner, graph, rows, space.backend.xp.full(k, np.inf))
    links = lightest(graph, Edges.of(graph, rows, found), k).on_host()
    return inner.homes[links.rows], inner.homes[links.columns], links.weights


def densities(backend: Backend, points: Points, labeling: Labeling, codes: HostArray) -> Densities:
    """``codes`` are those of ``points``."""
    if points.weights is not None:
        raise UndefinedError("DBCV cannot use sample_weight. Repeat the rows instead.")
    if points.form.lookup is not None:
        raise UndefinedError("DBCV needs the number of features, which precomputed distances lack.")
    k = labeling.n_clusters
    result = Densities(np.zeros(k), np.full(k, np.nan), np.full(k, np.nan), np.full(k, -1))
    is_large = labeling.sizes >= LEAST_ROWS
    if is_large.sum() < 2:
        return result
    rows = np.flatnonzero(np.append(is_large, False)[codes])
    space = Space(backend, points if len(rows) == len(points) else points.take(backend.asarray(rows)), codes[rows])
    cores = core_distances(space)
    sparseness, internal = _sparseness(space, cores, k)
    clusters, neighbors, separation = _separations(space, cores, internal)
    result.neighbor[clusters] = neighbors
    within, between = map(space.source.form.rooted, (sparseness[clusters], separation))
    scale = np.maximum(within, between)
    result.validity[clusters] = (between - within) / np.where(scale > 0, scale, 1)
    result.sparseness[clusters], result.separation[clusters] = points.restore(within), points.restore(between)
    return result


def dbcv_of(backend: Backend, points: Points, labeling: Labeling) -> float:
    """``points`` are all rows, in input order."""
    return float(densities(backend, points, labeling, labeling.codes).validity @ labeling.sizes) / len(labeling.codes)


@dataclass(frozen=True, eq=False)
class DBCV:
    """The DBCV index of one labeling, and of each of its clusters."""

    score: float
    """The mean over all rows of their cluster's validity, with noise as 0."""
    score_clustered: float
    """The same without noise."""
    coverage: float
    """The share of rows that are not noise."""
    backend: str
    """What ran: "numpy" or "cuda"."""
    _labeling: Labeling = field(repr=False)
    _densities: Densities = field(repr=False)

    @property
    def clusters(self) -> "pandas.DataFrame":
        """A row for each cluster: its size, validity, sparseness and separation, and the cluster that sets that."""
        import pandas

        labeling, columns = self._labeling, self._densities
        names = labeling.names[: labeling.n_clusters]
        neighbor = pandas.array(names).take(columns.neighbor, allow_fill=True)
        figures = {"size": labeling.sizes} | columns._asdict() | {"neighbor": neighbor}
        return pandas.DataFrame(figures, pandas.Index(names, name="label"))


def _densities_of(problem: Problem, clusters: Clusters) -> Densities:
    partition = problem.partition
    return densities(clusters.backend, clusters.points, partition, partition.codes[partition.clustered])


def _dbcv(problem: Problem, backend: str | None) -> DBCV:
    partition = problem.partition
    with problem.clusters(backend) as clusters:
        (found,) = (
            clusters.workers("DBCV", _densities_of, [()]) if clusters.workers else [_densities_of(problem, clusters)]
        )
    total = float(found.validity @ partition.sizes)
    scores = total / len(partition.codes), total / partition.n_clustered
    return DBCV(*scores, partition.coverage, clusters.backend.name, partition, found)


@retried
def dbcv(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> DBCV:
    """Compute the exact DBCV index, which rewards clusters of any shape that are denser than the gaps between them.

    Parameters
    ----------
    X, labels, metric, noise, backend, **options
        As for `silhouette`, but ``metric`` cannot be "precomputed".
    sample_weight
        Refused: DBCV is not defined for weights.

    Returns
    -------
    DBCV

    Examples
    --------
    >>> d = dbcv([0, 1, 2, 10, 11, 12], ["low"] * 3 + ["high"] * 3)
    >>> d.clusters.round(2)
           size  validity  sparseness  separation neighbor
    label
    high      3      0.87        1.33        10.0      low
    low       3      0.87        1.33        10.0     high
    """
    return _dbcv(Problem.read(X, labels, read_metric(metric, options), noise, sample_weight), backend)


@retried
def dbcv_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_weight: Any = None,
    noise: Any = Default.NOISE,
    backend: str | None = None,
    **options: Any,
) -> float:
    """Compute the exact DBCV index, from -1 to 1; higher is better. The parameters are `dbcv`'s.

    Examples
    --------
    >>> round(dbcv_score([0, 1, 2, 10, 11, 12], [0, 0, 0, 1, 1, 1]), 4)
    0.8667
    """
    problem = Problem.read(X, labels, read_metric(metric, options), noise, sample_weight)
    warn_of_noise(problem.partition, noise, "counts as 0 in DBCV")
    return _dbcv(problem, backend).score
