"""One labeling of a report."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.clusterers.dbscan import knee_of
from gpuclust.clusterers.method import Family
from gpuclust.indices.silhouette_result import Silhouette
from gpuclust.inputs.labels import Labeling
from gpuclust.plots.dendrogram import draw_dendrogram
from gpuclust.plots.k_distances import draw_k_distances
from gpuclust.plots.projection import draw_projection
from gpuclust.runtime.workspace import HostArray
from gpuclust.selection.source import DataChangedError, Projection, Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Rounding alone moves a score by less than this.
SAME_SCORE = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """A labeling, where it came from, and how it scored."""

    name: Hashable
    method: str
    """The method's name, or "given"."""
    params: dict[str, Any]
    """Its values of that method's grid keys."""
    scores: dict[str, float]
    """By column of the report's table; NaN where undefined."""
    note: str
    """Why a score is undefined, or the fit fell short."""
    facts: dict[str, float]
    """What only its method knows, such as DBSCAN's core rows, by column of the report's table."""
    family: Family
    labeling: Labeling | None
    """None if the fit failed."""
    structure: HostArray | None
    """The tree that it is a cut of, in SciPy's format, or the sorted k-distances of its DBSCAN."""
    _source: Source

    def __repr__(self) -> str:
        scores = "".join(f", {index}={value:.4g}" for index, value in list(self.scores.items())[:1])
        return f"Candidate({self.name!r}, n_clusters={self.n_clusters}{scores})"

    def _fitted(self) -> Labeling:
        if self.labeling is None:
            raise ValueError(f"{self.name} has no labels: {self.note}")
        return self.labeling

    @property
    def sizes(self) -> HostArray:
        """The rows in each cluster, or their weight, in the order of their labels."""
        return np.zeros(0, int) if self.labeling is None else self.labeling.masses

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    @property
    def coverage(self) -> float:
        """The share of rows that are not noise."""
        return 0.0 if self.labeling is None else self.labeling.coverage

    @property
    def labels(self) -> HostArray:
        """A label for each row. Integers are int32 if that holds them."""
        labeling = self._fitted().original or self._fitted()
        names = labeling.names
        if names.dtype.kind in "iu" and np.array_equal(names, int32_names := names.astype(np.int32)):
            names = int32_names
        return names[labeling.codes]

    @property
    def has_silhouette(self) -> bool:
        """Whether the report computed one for it."""
        return not math.isnan(self.scores.get("silhouette", math.nan))

    def silhouette(self) -> Silhouette:
        """Give the silhouette row by row, with the report's data and settings."""
        result = self._source.silhouette(self._fitted())
        if abs(result.score - self.scores.get("silhouette", math.nan)) > SAME_SCORE + np.ptp(result.interval):
            self._source.silhouettes.clear()
            raise DataChangedError
        return result

    def _projection(self) -> Projection:
        return self._source.projection(self._fitted(), self.silhouette() if self.has_silhouette else None)

    def plot_projection(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the rows in a plane, and mark noise and, if the report has silhouettes, the misassigned."""
        wrong = self.silhouette().misassigned if self.has_silhouette else np.zeros(0, int)
        return draw_projection(ax, self._fitted(), *self._projection(), wrong)

    def plot_dendrogram(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the top of the tree that this is a cut of, and the cut."""
        if self.structure is None or self.family is not Family.TREE:
            raise ValueError(f"{self.name} is no cut of a tree. Sweep single, complete, average or ward linkage.")
        return draw_dendrogram(ax, self.structure, self._fitted().codes, self.params.get("height"))

    def plot_k_distances(self, ax: "Axes | None" = None) -> "Axes":
        """Draw DBSCAN's sorted k-distances, with their knee and this candidate's eps."""
        if self.structure is None or self.family is not Family.DENSITY:
            raise ValueError(f'{self.name} has no k-distances. Sweep the method "dbscan".')
        k = max(1, self.params["min_samples"] - 1)
        return draw_k_distances(ax, self.structure, k, knee_of(self.structure), self.params["eps"])
