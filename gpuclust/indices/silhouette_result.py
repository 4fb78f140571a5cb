"""The silhouette of one labeling, and the views of it that explain a score."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.inputs.labels import Labeling
from gpuclust.plots.silhouettes import draw_silhouettes
from gpuclust.runtime.workspace import HostArray

if TYPE_CHECKING:
    import pandas
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Silhouette:
    """The silhouette of one labeling, row by row. Arrays are NumPy's, and hold the scored rows in input order."""

    score: float
    """The mean over all rows, in which noise counts as 0. If rows were sampled, an unbiased estimate of it."""
    score_clustered: float
    """The same over the rows that are not noise."""
    coverage: float
    """The share of rows that are not noise."""
    backend: str
    """What ran: "numpy" or "cuda"."""
    interval: tuple[float, float]
    """The 95% interval of the score. Both ends equal an exact score."""
    rows: HostArray
    """The positions of the scored rows: all of them, unless sampled."""
    values: HostArray
    """(b - a) / max(a, b); 0 for noise."""
    a: HostArray
    """The mean distance to the other rows of the row's cluster; 0 for a row alone, NaN for noise."""
    b: HostArray
    """The least mean distance to another cluster; NaN for noise."""
    _neighbor: HostArray
    _labeling: Labeling
    _index: Any

    def __repr__(self) -> str:
        sampled = ""
        if len(self.rows) < len(self._labeling.codes):
            sampled = "interval=({:.4f}, {:.4f}) from {:,} rows, ".format(*self.interval, len(self.rows))
        return f"Silhouette(score={self.score:.4f}, {sampled}coverage={self.coverage:.4g}, backend={self.backend!r})"

    @cached_property
    def neighbor(self) -> HostArray:
        """The label of the cluster that gives b; for noise and rows of weight 0, their own."""
        return np.where(self._neighbor < self._labeling.n_clusters, self._labeling.names[self._neighbor], self._labels)

    @property
    def _labels(self) -> HostArray:
        labeling = self._labeling.original or self._labeling
        return labeling.names[labeling.codes[self.rows]]

    @cached_property
    def misassigned(self) -> HostArray:
        """The positions of scored rows that are closer to another cluster than to their own, worst first."""
        negative = np.flatnonzero(self.values < 0)
        return self.rows[negative[np.argsort(self.values[negative], kind="stable")]]

    @cached_property
    def clusters(self) -> "pandas.DataFrame":
        """For each cluster: ``size``, and its scored rows' ``mean``, ``share_negative`` and usual ``neighbor``."""
        import pandas

        names, k = self._labeling.names, self._labeling.n_clusters
        own = self._labeling.codes[self.rows].astype(np.int64)
        weights = np.ones(len(own)) if self._labeling.weights is None else self._labeling.weights
        kept = own < k
        values, neighbor, weights, own = self.values[kept], self._neighbor[kept], weights[kept], own[kept]
        pairs, places = np.unique(own * k + neighbor, return_inverse=True)
        ranked = pairs[np.lexsort((-np.bincount(places, weights), pairs // k))]
        scored, firsts = np.unique(ranked // k, return_index=True)
        columns = {
            "mean": np.bincount(own, weights * values)[scored] / np.bincount(own, weights)[scored],
            "share_negative": np.bincount(own, weights * (values < 0))[scored] / np.bincount(own, weights)[scored],
            "neighbor": names[ranked[firsts] % k],
        }
        table = pandas.DataFrame(columns, index=scored).reindex(range(k))
        table.insert(0, "size", self._labeling.masses)
        return table.set_axis(pandas.Index(names[:k], name="label"))

    def to_frame(self) -> "pandas.DataFrame":
        """Each scored row's ``label``, ``silhouette``, ``a``, ``b`` and ``neighbor``.

        The index is the pandas index of ``X``, or else that of the labels, or else the row positions.
        """
        import pandas

        columns = {
            "label": self._labels,
            "silhouette": self.values,
            "a": self.a,
            "b": self.b,
            "neighbor": self.neighbor,
        }
        return pandas.DataFrame(columns, index=self.rows if self._index is None else self._index[self.rows])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a band for each cluster, with its rows from best to worst, and a line at the score."""
        return draw_silhouettes(ax, self._labeling, self.rows, self.values, self.score)
