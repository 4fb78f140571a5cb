"""What a report's candidates are explained from: the data or, once saved, what was kept of the recommended one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuclust.backends.choice import backend_for
from gpuclust.engine.landmark_mds import compute_mds_coordinates
from gpuclust.indices.dataset import Dataset
from gpuclust.indices.problem import Problem
from gpuclust.indices.sampling import Sampler
from gpuclust.indices.silhouette import explain
from gpuclust.indices.silhouette_result import Silhouette
from gpuclust.inputs.labels import Labeling
from gpuclust.inputs.metrics import Metric
from gpuclust.inputs.seeds import stream
from gpuclust.inputs.tables import Table
from gpuclust.runtime.config import get_config
from gpuclust.runtime.workspace import HostArray
from gpuclust.selection.identity import RunIdentity

# A projection shows this many rows at random, and then the worst and one of each cluster, up to this many.
DRAWN_ROWS, ADDED_ROWS = 4000, 100


class Projection(NamedTuple):
    rows: HostArray
    places: HostArray
    axes: list[str]
    """The names of the two features, if those are all there are."""


class Data(NamedTuple):
    table: Table
    metric: Metric
    sampler: Sampler | None
    backend: str
    identity: RunIdentity | None
    """Detects a change of ``table``. None if that is a private copy."""


class DataChangedError(RuntimeError):
    def __init__(self) -> None:
        super().__init__("X has been changed since this report was made, and no longer gives its scores.")


def _rows_to_show(labeling: Labeling, silhouette: Silhouette | None) -> HostArray:
    rows = np.arange(len(labeling.codes)) if silhouette is None else silhouette.rows
    rows = stream(0, "projection").permutation(rows if labeling.weights is None else rows[labeling.weights[rows] > 0])
    firsts = np.unique(labeling.codes[rows], return_index=True)[1]
    worst = rows[:0] if silhouette is None else silhouette.misassigned
    return np.unique(np.concatenate([rows[:DRAWN_ROWS], rows[firsts[:ADDED_ROWS]], worst[:ADDED_ROWS]]))


def _project_to_plane(coordinates: HostArray) -> HostArray:
    """Return the first two principal components, on an arbitrary scale."""
    centered = np.pad(coordinates / (np.abs(coordinates).max() or 1), ((0, 0), (0, 1)))
    centered -= centered.mean(axis=0)
    return centered @ np.linalg.eigh(centered.T @ centered).eigenvectors[:, [-1, -2]]


@dataclass
class Source:
    """It keeps one silhouette and one projection. A page needs each several times, and all would fill the memory."""

    data: Data | None
    silhouettes: dict[Labeling, Silhouette | Callable[[], Silhouette]]
    projections: dict[Labeling, Projection]

    def _data(self) -> Data:
        if self.data is None:
            raise ValueError(
                "A saved run does not hold X, so only its recommended labeling can be explained row by row. For "
                "another, pass X and its .labels to evaluate, with the same metric and standardize."
            )
        if self.data.identity is not None and self.data.identity.has_data_changed():
            raise DataChangedError
        return self.data

    def silhouette(self, labeling: Labeling) -> Silhouette:
        if (found := self.silhouettes.get(labeling)) is None:
            labeling.refuse_degenerate()
            table, metric, sampler, backend, _ = self._data()
            found = explain(Problem(table, labeling.partition(), metric), sampler, backend)
        self.silhouettes = {labeling: (result := found if isinstance(found, Silhouette) else found())}
        return result

    def projection(self, labeling: Labeling, silhouette: Silhouette | None) -> Projection:
        if labeling not in self.projections:
            (table, metric, _, name, _), rows = self._data(), _rows_to_show(labeling, silhouette)
            if len(table.columns) == 2 and metric.form.has_norm and not metric.on_sphere:
                axes = [each if isinstance(each, str) else f"feature {each}" for each in table.columns]
                found = Projection(rows, table.read(rows).astype(float), axes)
            else:
                with backend_for("numpy" if get_config()["client"] else name, metric, table) as backend:
                    points = Dataset(backend, table, metric).points(metric).take(backend.asarray(rows))
                    found = Projection(rows, _project_to_plane(compute_mds_coordinates(backend, points, len(rows))), [])
            self.projections = {labeling: found}
        return self.projections[labeling]
