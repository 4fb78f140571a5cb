"""The gap statistic: Tibshirani, Walther and Hastie (2001), https://doi.org/10.1111/1467-9868.00293.

A labeling's gap is how far its log inertia lies below that of k-means on data with no clusters: rows drawn
uniformly from a box around X. Its own method would be a poorer yardstick, and flatter those that fit such data badly.
Those rows are clustered and measured under the same metric as X.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.clusterers.kmeans import KMeans
from gpuclust.indices.dataset import Dataset
from gpuclust.indices.embedding import is_quadratic_form
from gpuclust.indices.inertia import within_squares
from gpuclust.inputs.labels import Labeling, read_labeling
from gpuclust.inputs.metrics import EUCLIDEAN
from gpuclust.inputs.points import FLOAT64
from gpuclust.inputs.seeds import stream
from gpuclust.runtime.workspace import HostArray, to_host
from gpuclust.selection.rounds import rounds
from gpuclust.storage.checkpoint import Steps

# Each costs as much as a k-means sweep. More give a better standard error, so small data gets twice as many.
REFERENCES, SMALL_ROWS = 10, 5000


def one_cluster(n_rows: int) -> Labeling:
    return read_labeling(np.zeros(n_rows, int), None)


class _Box(NamedTuple):
    """A box in the scaled units of `Dataset.get_centroid_points`."""

    sides: HostArray
    axes: HostArray | None
    """Features by sides, or None if the sides are along the features."""
    center: HostArray


def _find_bounding_box(dataset: Dataset) -> _Box:
    """Return the smaller of the boxes along the features and along the principal axes."""
    backend, values = dataset.backend, dataset.get_centroid_points()[0].values
    n, d = values.shape
    blocks, origin = backend.blocks(n, d), values[:1].astype(FLOAT64)
    origin += sum(backend.map(lambda rows: (values[rows] - origin).sum(axis=0), blocks)) / n

    def fit_box(axes: HostArray | None) -> _Box:
        placed = None if axes is None else backend.asarray(axes)
        along = (values[rows] - origin if placed is None else (values[rows] - origin) @ placed for rows in blocks)
        extremes = np.array([to_host(end) for part in along for end in (part.min(axis=0), part.max(axis=0))])
        midpoint = (extremes.min(axis=0) + extremes.max(axis=0)) / 2
        return _Box(np.ptp(extremes, axis=0), axes, to_host(origin) + (midpoint if axes is None else axes @ midpoint))

    if n < d:
        return fit_box(np.linalg.svd(to_host(values[:] - origin), full_matrices=False).Vh.T)
    axes = np.linalg.eigh(to_host(sum((part := values[rows] - origin).T @ part for rows in blocks))).eigenvectors
    boxes = fit_box(None), fit_box(axes)
    # Sides too thin to matter to the inertia must not decide.
    return min(boxes, key=lambda box: np.log(box.sides + 1e-3 * boxes[0].sides.max()).sum())


def _draw_reference(dataset: Dataset, box: _Box, rng: "np.random.Generator") -> Dataset:
    points, _ = dataset.get_centroid_points()
    values = rng.random((len(dataset), len(box.sides)), points.precision)
    values -= 0.5
    values *= box.sides * points.unit
    values = values if box.axes is None else values @ box.axes.T.astype(points.precision)
    if dataset.metric.on_sphere:
        # Only directions depend on the position of the box.
        values = values + box.center * points.unit
    return dataset.replace_values(values, EUCLIDEAN if is_quadratic_form(dataset.metric) else dataset.metric)


def _log_inertias(dataset: Dataset, labelings: Sequence[Labeling | None]) -> list[float]:
    """NaN where the fit failed, or where noise would flatter it."""

    def log_inertia(labeling: Labeling | None) -> float:
        if labeling is None or labeling.n_noise or labeling.n_clusters == len(dataset):
            return math.nan
        points, norm = dataset.get_centroid_points()
        clusters = dataset.group_points(labeling.partition(), points)
        return float(np.log(within_squares(clusters, norm))) + 2 * math.log(points.unit)

    with dataset.backend:
        return [log_inertia(labeling) for labeling in labelings]


def _on_reference(dataset: Dataset, common: tuple[_Box, list[int], int], number: int) -> list[float]:
    box, ks, seed = common
    with dataset.backend:
        reference = _draw_reference(dataset, box, stream(seed, "gap", number))
    fits = dict(KMeans().fit(reference, [{"k": k} for k in ks], seed))
    return _log_inertias(reference, [fits[place].labeling for place in range(len(ks))])


def gaps(dataset: Dataset, labelings: Sequence[Labeling | None], seed: int, steps: Steps) -> list[tuple[float, float]]:
    """The gap and its standard error for each labeling, and last for all rows in one cluster."""
    whole, count = one_cluster(len(dataset)), REFERENCES * (2 if len(dataset) <= SMALL_ROWS else 1)
    ks = [1 if each is None or each.n_noise or each.is_degenerate else each.n_clusters for each in [*labelings, whole]]
    distinct, places = np.unique(ks, return_inverse=True)

    with dataset.backend:
        common = _find_bounding_box(dataset), distinct.tolist(), seed
    names = [steps.name(f"gap-{number}", distinct) for number in range(count)]
    expected = np.array(rounds(dataset, steps, "Gap statistic", names, _on_reference, common))[:, places]
    with np.errstate(invalid="ignore"):
        values = expected.mean(axis=0) - _log_inertias(dataset, [*labelings, whole])
        errors = expected.std(axis=0, ddof=1) * math.sqrt(1 + 1 / count)
    return list(zip(values.tolist(), errors.tolist(), strict=True))
